"""`kind='diffusion'`."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from dataforge.core.errors import UsageError
from dataforge.kinds.base import Context, Kind, Transform
from dataforge.kinds.diffusion.sampling import Sampling
from dataforge.kinds.diffusion.words import Words
from dataforge.settings import derived, option
from dataforge.system.extras import require_extra
from dataforge.system.messages import log

if TYPE_CHECKING:
    from dataforge.core.sample import DatasetInfo, Sample
    from dataforge.kinds.diffusion.models import Models


@dataclasses.dataclass(frozen=True, kw_only=True)
class Diffusion(Kind):
    """Stable Diffusion re-imagines each image, held to its depth, labels or edges: DIDEX's pseudo-target domain.

    Example:
        dataforge.generate(dataforge.Diffusion(conditions=True), "gta5/", "out/target", layout="gta5")
    """

    name = "diffusion"
    worker_memory = 16 << 30

    # The defaults of steps, strength and guidance are those of DIDEX's scripts.
    control: Literal["depth", "controlnet-depth", "controlnet-seg", "controlnet-canny"] = option(
        "depth", "Hold the scene in place by its depth, its label or its edges."
    )
    model: str | None = option(
        None,
        "Paint with this hub model or folder. Default: Stable Diffusion 2 depth, or 1.5 for a ControlNet.",
        metavar="ID_OR_FOLDER",
    )
    controlnet: str | None = option(
        None,
        "Use this ControlNet, from the hub or a folder. Default: the published one for `control`.",
        metavar="ID_OR_FOLDER",
    )
    depth_model: str | None = option(
        None,
        "Estimate the depth for controlnet-depth with this model. Default: MiDaS DPT-Hybrid.",
        metavar="ID_OR_FOLDER",
    )
    steps: int = option(
        25, "Divide the denoising into this many steps, of which the share `strength` is run.", low=1, high=999
    )
    strength: float = option(
        0.9, "Replace this much of the image by noise, from 0 to 1, before it is repainted.", low=0, high=1
    )
    guidance: float = option(
        9.0, "Follow the prompt this strongly, by classifier-free guidance. 1 turns that off.", low=1
    )
    scale: float | None = option(
        None,
        "Work at this many times the image's size. Default: 0.5 above 1,500 pixels wide, else 1.",
        low=0.01,
        high=8,
    )
    locations: Literal["base", "extended"] = option(
        "base",
        "Name these places in the prompts. base has Europe and Germany, and extended adds the USA, China and India.",
    )
    conditions: bool = option(False, "End each prompt with a kind of weather, light or season.")
    rare_class: bool = option(True, "Add the class that has been named least to each prompt.")
    words: str | None = option(None, "Take the prompts' words from this TOML file.", metavar="FILE")
    keep_labels: bool = option(False, "Keep the source's labels, although objects may move or vanish.")
    compile: bool | None = option(
        None, "Speed the model up with torch.compile. By default, a GPU does so if it has 500 images or more to make."
    )

    models: "Models | None" = derived(None)
    vocabulary: Words = derived(Words())
    names_classes: bool = derived(False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if int(self.steps * self.strength) < 1:
            raise UsageError(
                f"`strength` {self.strength:g} of `steps` {self.steps} leaves no step to run. Raise either."
            )
        if self.controlnet and self.control == "depth":
            raise UsageError("`controlnet` needs `control='controlnet-depth'`, controlnet-seg or controlnet-canny.")
        if self.depth_model and self.control != "controlnet-depth":
            raise UsageError("`depth_model` is only for `control='controlnet-depth'`.")

    @property
    def variant(self) -> str:
        return f"diffusion-{self.control}"

    @property
    def keeps_labels(self) -> bool:
        return self.keep_labels

    def fetch(self) -> None:
        from dataforge.kinds.diffusion.models import find_models

        require_extra("diffusion", "`kind='diffusion'`")
        find_models(self.control, self.model, self.controlnet, self.depth_model)

    def resolve(self, dataset: "DatasetInfo") -> Self:
        from dataforge.kinds.diffusion.models import find_models

        require_extra("diffusion", "`kind='diffusion'`")
        names = [label_class.name for label_class in dataset.classes if dataset.labelled]
        vocabulary = Words.read(self.words, names) if self.words else Words()
        if self.control == "controlnet-seg":
            unknown = [name for name in names if vocabulary.colour(name) is None]
            if len(unknown) == len(names):
                raise UsageError(
                    "`control='controlnet-seg'` needs labels whose classes have ADE20K colours. "
                    "Give `labels` and `classes`, and any missing colours under [colours] in `words`."
                )
            if unknown:
                log.warning(
                    f"No ADE20K colour is known for {', '.join(unknown)}: they stay black unless `words` has [colours]."
                )
        if not names:
            log.warning("The source has no named classes, so the prompts name none.")
        return dataclasses.replace(
            self,
            models=find_models(self.control, self.model, self.controlnet, self.depth_model),
            vocabulary=vocabulary,
            names_classes=bool(names),
        )

    def identity(self) -> dict[str, Any]:
        assert self.models, "resolve first"
        values = super().identity() | self.models.identity | {"words": self.vocabulary.identity}
        return {name: value for name, value in values.items() if name != "compile"}

    def needed_paths(self) -> list[Path]:
        return self.models.folders if self.models else []

    @property
    def surveys(self) -> Literal["labels", "keys"]:
        return "labels" if self.names_classes else "keys"

    def survey(self, sample: "Sample") -> list[int]:
        """The ids that its label holds."""
        from dataforge.imaging.labels import pixels_per_id

        return [] if sample.label is None else list(pixels_per_id(sample.label))

    def plan(self, findings: Mapping[str, Any], seed: int, dataset: "DatasetInfo") -> tuple[Self, dict[str, Any]]:
        from dataforge.kinds.diffusion.prompts import PromptParts, plan_prompts

        assert self.models, "resolve first"
        words = self.vocabulary
        classes = dataset.classes if self.names_classes else ()
        parts = PromptParts(
            start=words.start,
            locations=words.extended_locations if self.locations == "extended" else words.locations,
            traffic=words.traffic,
            conditions=words.conditions if self.conditions else ("",),
            class_words={
                id: words.word(name)
                for id, (name, _) in enumerate(classes)
                if words.word(name) and name not in dataset.absent_classes
            },
            rare_class=self.rare_class,
        )
        return self, plan_prompts(parts, findings, seed, self.models.fits)

    def load(self, context: Context) -> Transform:
        from dataforge.kinds.diffusion.transform import DiffusionTransform

        assert self.models, "resolve first"
        sampling = Sampling(
            self.models, self.control, self.steps, self.strength, self.guidance, self.scale, self.compile
        )
        colours = [self.vocabulary.colour(name) or (0, 0, 0) for name, _ in context.classes]
        return DiffusionTransform(sampling, colours, context)
