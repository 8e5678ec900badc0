// One step of edge-enhancing diffusion. docs/kinds.md has the formulas.
//
// A warp slides down a strip that is 32 x COLUMNS pixels wide. Each lane holds COLUMNS adjacent columns.
// Horizontal taps come from shuffles and vertical ones from running sums, so a step reads and writes the
// image about once, and needs no shared memory. TAPS and COLUMNS are defined by the caller.

constexpr int RADIUS = TAPS / 2;
constexpr int HALO = 2 * RADIUS + 1;  // two blurs, and the pixel beyond a corner
constexpr int USEFUL = 32 * COLUMNS - 2 * HALO;
constexpr float ALPHA = 0.49f;

#define EACH(i, count) _Pragma("unroll") for (int i = 0; i < (count); ++i)

__device__ __forceinline__ int mirror(int index, int length) {
    if (index >= 0 && index < length) return index;
    index = (index < 0 ? -1 - index : index) % (2 * length);
    return index < length ? index : 2 * length - 1 - index;
}

// A lane's columns, with LEFT and RIGHT more from its neighbours. Past the warp's ends they are junk.
template <int LEFT, int RIGHT>
__device__ __forceinline__ void widen(const float (&own)[COLUMNS], float (&wide)[LEFT + COLUMNS + RIGHT]) {
    EACH(i, LEFT + COLUMNS + RIGHT) {
        const int column = i - LEFT + 32 * COLUMNS, lanes = column / COLUMNS - 32;
        const float value = own[column % COLUMNS];
        wide[i] = lanes ? __shfl_sync(0xffffffffu, value, (threadIdx.x + lanes) & 31) : value;
    }
}

// Adds one row to the TAPS outputs that it reaches, and returns the one that is now complete.
__device__ __forceinline__ float push(float (&sums)[TAPS], const float (&taps)[TAPS], float value) {
    EACH(t, TAPS) sums[t] = taps[t] * value + (t + 1 < TAPS ? sums[(t + 1) % TAPS] : 0.f);
    return sums[0];
}

// States are images x 3 x height x width. `target` holds the state before `source`, and gets the one after it.
// The tensor is mirrored on the grid of corners, which the two tables fold into their taps:
// corner_gather[x][t] weighs corner x - RADIUS + t for corner x, and corner_spread[y][t] is what corner row y
// gives to row y - RADIUS + t.
extern "C" __global__ void __launch_bounds__(32) eed_step(
    const float* __restrict__ source, float* __restrict__ target, const float* __restrict__ gaussian,
    const float* __restrict__ corner_gather, const float* __restrict__ corner_spread,
    int height, int width, int strip, float inverse_kappa, float rate, float momentum) {
    const int plane = height * width;
    source += 3LL * plane * blockIdx.z;
    target += 3LL * plane * blockIdx.z;
    const int first = blockIdx.y * strip, stop = min(first + strip, height);
    const int left = blockIdx.x * USEFUL, own = left - HALO + threadIdx.x * COLUMNS;

    float taps[TAPS], gather[COLUMNS][TAPS];
    int column[COLUMNS];
    EACH(t, TAPS) taps[t] = gaussian[t];
    EACH(c, COLUMNS) {
        column[c] = mirror(own + c, width);
        EACH(t, TAPS) gather[c][t] = corner_gather[min(max(own + c, 0), width) * TAPS + t];
    }

    float colour_sums[3][COLUMNS][TAPS] = {}, tensor_sums[3][COLUMNS][TAPS] = {};
    float above[3][COLUMNS + 1] = {}, top[4][COLUMNS + 1] = {};
    float up[3][COLUMNS + 2] = {}, middle[3][COLUMNS + 2] = {};

    for (int row = first - HALO; row < stop + HALO; ++row) {
        // The structure tensor at corner row `corner`. Corner x lies to the left of pixel x.
        const int corner = row - RADIUS, offset = mirror(row, height) * width;
        float tensor[3][COLUMNS] = {};
        EACH(channel, 3) {
            float values[COLUMNS], wide[COLUMNS + 2 * RADIUS], below[COLUMNS + 1];
            EACH(c, COLUMNS) values[c] = push(colour_sums[channel][c], taps, source[channel * plane + offset + column[c]]);
            widen<RADIUS, RADIUS>(values, wide);
            EACH(c, COLUMNS) {
                values[c] = 0.f;
                EACH(t, TAPS) values[c] += taps[t] * wide[c + t];
            }
            widen<1, 0>(values, below);
            EACH(c, COLUMNS) {
                const float p = above[channel][c], q = above[channel][c + 1], r = below[c], s = below[c + 1];
                const float across = (s - p) + (q - r), down = (s - p) - (q - r), skew = (q - p) - (s - r);
                const float twist = (1.f - 2.f * ALPHA) * skew * skew;
                tensor[0][c] += across * across + twist;  // each entry is 4 times too large
                tensor[1][c] += across * down;
                tensor[2][c] += down * down + twist;
            }
            EACH(c, COLUMNS + 1) above[channel][c] = below[c];
        }

        // Blurred, it becomes that of corner row `corner - RADIUS`.
        float spread[TAPS];
        EACH(t, TAPS) spread[t] = corner >= 0 && corner <= height ? 0.25f * corner_spread[corner * TAPS + t] : 0.f;
        EACH(entry, 3) {
            float wide[COLUMNS + 2 * RADIUS];
            widen<RADIUS, RADIUS>(tensor[entry], wide);
            EACH(c, COLUMNS) {
                float total = 0.f;
                EACH(t, TAPS) total += gather[c][t] * wide[c + t];
                tensor[entry][c] = push(tensor_sums[entry][c], spread, total);
            }
        }

        const int y = row - HALO;
        if (y < first - 2) continue;

        // The weights of the falling and rising diagonals, and of rows and columns.
        float weights[4][COLUMNS], bottom[4][COLUMNS + 1];
        EACH(c, COLUMNS) {
            const float trace = tensor[0][c] + tensor[2][c], skew = tensor[0][c] - tensor[2][c], mixed = tensor[1][c];
            const float squared = 4.f * mixed * mixed + skew * skew;
            const bool isotropic = squared < 1e-12f;
            const float inverse_gap = isotropic ? 0.f : rsqrtf(squared), gap = squared * inverse_gap;
            const float small = 0.5f * inverse_kappa * (trace - gap), large = 0.5f * inverse_kappa * (trace + gap);
            const float low = rsqrtf(1.f + small * small), high = rsqrtf(1.f + large * large);
            const float mean = isotropic ? 1.f : 0.5f * (high + low), slope = (high - low) * inverse_gap;
            weights[0][c] = 2.f * ALPHA * mean + slope * mixed;
            weights[1][c] = 2.f * ALPHA * mean - slope * mixed;
            weights[2][c] = (1.f - 2.f * ALPHA) * mean + 0.5f * slope * skew;
            weights[3][c] = (1.f - 2.f * ALPHA) * mean - 0.5f * slope * skew;
        }
        EACH(w, 4) widen<0, 1>(weights[w], bottom[w]);

        const int next = mirror(y + 1, height) * width;
        EACH(channel, 3) {
            float values[COLUMNS], down[COLUMNS + 2];
            EACH(c, COLUMNS) values[c] = source[channel * plane + next + column[c]];
            widen<1, 1>(values, down);
            EACH(c, COLUMNS) {
                const int x = own + c;
                if (y < first || x < left || x >= min(left + USEFUL, width)) continue;
                const float u = middle[channel][c + 1];
                const float flow = top[0][c] * (up[channel][c] - u) + bottom[0][c + 1] * (down[c + 2] - u)
                    + top[1][c + 1] * (up[channel][c + 2] - u) + bottom[1][c] * (down[c] - u)
                    + (top[2][c] + bottom[2][c]) * (middle[channel][c] - u)
                    + (top[2][c + 1] + bottom[2][c + 1]) * (middle[channel][c + 2] - u)
                    + (top[3][c] + top[3][c + 1]) * (up[channel][c + 1] - u)
                    + (bottom[3][c] + bottom[3][c + 1]) * (down[c + 1] - u);
                float* pixel = target + channel * plane + y * width + x;
                *pixel = u + (rate * flow + (momentum != 0.f ? momentum * (u - *pixel) : 0.f));
            }
            EACH(c, COLUMNS + 2) {
                up[channel][c] = middle[channel][c];
                middle[channel][c] = down[c];
            }
        }
        EACH(w, 4) EACH(c, COLUMNS + 1) top[w][c] = bottom[w][c];
    }
}
