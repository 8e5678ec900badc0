"""Edge-enhancing diffusion. It draws nothing. `docs/kinds.md` has the formulas."""
