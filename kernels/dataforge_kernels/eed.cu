// One step of edge-enhancing diffusion. docs/kinds.md has the formulas.
//
// A warp slides down a strip that is 32 x COLUMNS pixels wide. Each lane holds COLUMNS adjacent columns.
// Horizontal taps come from shuffles and vertical ones from running sums, so a step reads and writes the
// image about once, and needs no shared memory. TAPS and COLUMNS are defined by the caller.
//
// An image is stored as three planes with a mirrored rim, which `mirror_rims` renews before each step. So a lane reads
// and writes its columns as one aligned vector, and meets no edge.

constexpr int RADIUS = TAPS / 2;
constexpr int HALO = 2 * RADIUS + 1;  // two blurs, and the pixel beyond a corner
constexpr int HALO_LANES = (HALO + COLUMNS - 1) / COLUMNS;
constexpr float ALPHA = 0.49f;

#define EACH(i, count) _Pragma("unroll") for (int i = 0; i < (count); ++i)

struct alignas(COLUMNS == 4 ? 16 : COLUMNS == 2 ? 8 : 4) Columns {
    float at[COLUMNS];
};

// One warp's work. Offsets count floats.
struct Strip {
    long long origin;  // of the image's first pixel, in the state
    long long plane;   // between its channels
    long long pitch;   // between its rows
    long long width;
    long long left, first, stop;  // the strip's first column and row, and the row after its last
    long long gather, spread;     // where the image's two tables start
};

// Brings a line into the cache without holding a register for it.
__device__ __forceinline__ void prefetch(const float* address) {
#ifdef __CUDA_ARCH__
    asm volatile("prefetch.global.L1 [%0];" ::"l"(address));
#endif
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

// `target` holds the state before `source`, and gets the one after it.
// `tables` starts with the Gaussian's taps.
// The tensor is mirrored on the grid of corners, which an image's two tables fold into their taps:
// gather[x][t] weighs corner x - RADIUS + t for corner x, and spread[y][t] is what corner row y gives to
// row y - RADIUS + t. The second has HALO + RADIUS rows of zeros at either end.
extern "C" __global__ void __launch_bounds__(32) eed_step(
    const float* __restrict__ source, float* __restrict__ target, const Strip* __restrict__ strips,
    const float* __restrict__ tables, float inverse_kappa, float rate, float momentum) {
    const Strip strip = strips[blockIdx.x];
    const int first = strip.first, stop = strip.stop, width = strip.width, pitch = strip.pitch, plane = strip.plane;
    const int own = strip.left + (int(threadIdx.x) - HALO_LANES) * COLUMNS;
    const bool writes = threadIdx.x >= HALO_LANES && threadIdx.x < 32 - HALO_LANES && own < width;
    // Lanes beyond the rim compute junk from its last columns.
    const long long start = strip.origin + strip.pitch * (first - HALO) + min(own, pitch - (HALO_LANES + 1) * COLUMNS);
    const float* ahead = source + start;             // the row that enters the blur
    float* written = target + start - HALO * pitch;  // the row that is finished, HALO above it
    const float* corner_spread = tables + strip.spread + first * TAPS;

    float taps[TAPS], gather[COLUMNS][TAPS];
    EACH(t, TAPS) taps[t] = tables[t];
    EACH(c, COLUMNS) EACH(t, TAPS) gather[c][t] = tables[strip.gather + min(max(own + c, 0), width) * TAPS + t];

    float colour_sums[3][COLUMNS][TAPS] = {}, tensor_sums[3][COLUMNS][TAPS] = {};
    float above[3][COLUMNS + 1] = {}, top[4][COLUMNS + 1] = {};
    float up[3][COLUMNS + 2] = {}, middle[3][COLUMNS + 2] = {};

    for (int y = first - 2 * HALO; y < stop; ++y, ahead += pitch, written += pitch, corner_spread += TAPS) {
        // Loads stand together and before their first use, so that their waits overlap.
        Columns entering[3];
        EACH(channel, 3) entering[channel] = *(const Columns*)(ahead + channel * plane);
        EACH(channel, 3) prefetch(ahead + channel * plane + pitch);
        if (y >= first && momentum != 0.f) EACH(channel, 3) prefetch(written + channel * plane);
        float spread[TAPS];
        EACH(t, TAPS) spread[t] = corner_spread[t];

        // The structure tensor at corner row y + HALO - RADIUS. Corner x lies to the left of pixel x.
        float tensor[3][COLUMNS] = {};
        EACH(channel, 3) {
            float values[COLUMNS], wide[COLUMNS + 2 * RADIUS], below[COLUMNS + 1];
            EACH(c, COLUMNS) values[c] = push(colour_sums[channel][c], taps, entering[channel].at[c]);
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
                tensor[0][c] += across * across + twist;  // each entry is 4 times too large, which `spread` undoes
                tensor[1][c] += across * down;
                tensor[2][c] += down * down + twist;
            }
            EACH(c, COLUMNS + 1) above[channel][c] = below[c];
        }

        // Blurred, it becomes that of corner row y + 1.
        EACH(entry, 3) {
            float wide[COLUMNS + 2 * RADIUS];
            widen<RADIUS, RADIUS>(tensor[entry], wide);
            EACH(c, COLUMNS) {
                float total = 0.f;
                EACH(t, TAPS) total += gather[c][t] * wide[c + t];
                tensor[entry][c] = push(tensor_sums[entry][c], spread, total);
            }
        }

        if (y < first - 2) continue;

        Columns below[3], before[3] = {};
        EACH(channel, 3) below[channel] = *(const Columns*)(ahead + channel * plane - (HALO - 1) * pitch);
        const bool stores = writes && y >= first;
        if (stores && momentum != 0.f) EACH(channel, 3) before[channel] = *(const Columns*)(written + channel * plane);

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

        EACH(channel, 3) {
            float down[COLUMNS + 2];
            widen<1, 1>(below[channel].at, down);
            Columns after;
            EACH(c, COLUMNS) {
                const float u = middle[channel][c + 1];
                const float flow = top[0][c] * (up[channel][c] - u) + bottom[0][c + 1] * (down[c + 2] - u)
                    + top[1][c + 1] * (up[channel][c + 2] - u) + bottom[1][c] * (down[c] - u)
                    + (top[2][c] + bottom[2][c]) * (middle[channel][c] - u)
                    + (top[2][c + 1] + bottom[2][c + 1]) * (middle[channel][c + 2] - u)
                    + (top[3][c] + top[3][c + 1]) * (up[channel][c + 1] - u)
                    + (bottom[3][c] + bottom[3][c + 1]) * (down[c + 1] - u);
                after.at[c] = u + (rate * flow + momentum * (u - before[channel].at[c]));
            }
            if (stores) *(Columns*)(written + channel * plane) = after;
            EACH(c, COLUMNS + 2) {
                up[channel][c] = middle[channel][c];
                middle[channel][c] = down[c];
            }
        }
        EACH(w, 4) EACH(c, COLUMNS + 1) top[w][c] = bottom[w][c];
    }
}

// rims[0][i] is the offset of a pixel of a rim, and rims[1][i] that of the pixel which it mirrors.
extern "C" __global__ void mirror_rims(float* state, const long long* __restrict__ rims, long long count) {
    const long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) state[rims[i]] = state[rims[count + i]];
}
