"""`dataforge fetch`."""

import dataclasses
from typing import Any

from dataforge.cli.printing import show
from dataforge.core.errors import unknown
from dataforge.engine.recipes import read_recipe
from dataforge.kinds.registry import make_kind
from dataforge.models.names import BACKBONE_NAMES
from dataforge.settings import Settings, option
from dataforge.system.extras import require_extra


@dataclasses.dataclass(frozen=True, kw_only=True)
class FetchOptions(Settings):
    """What `fetch` takes besides a kind or a recipe."""

    backbone: str | None = option(
        None,
        "Download this ImageNet backbone for train, in place of a kind's weights.",
        metavar="|".join(BACKBONE_NAMES),
    )


def fetch(kind: str | None = None, recipe: str | None = None, backbone: str | None = None, **options: Any) -> None:
    """Download weights ahead of an offline job. By default, the paper's stylizer.

    \b
      dataforge fetch
      dataforge fetch --kind diffusion --control controlnet-seg
      dataforge fetch --recipe didex
      dataforge fetch --backbone b5
    """
    if backbone:
        if backbone not in BACKBONE_NAMES:
            raise unknown("--backbone", backbone, BACKBONE_NAMES)
        require_extra("train", "--backbone")
        from dataforge.models.backbones import make_backbone

        make_backbone(backbone, pretrained=True)
    if recipe:
        kinds = [job for job, _ in read_recipe(recipe, options, complete=False).values()]
    else:
        papers = {"stylizer": "vgg19"} if kind in (None, "voronoi") else {}
        kinds = [make_kind(kind or "voronoi", papers | options)] if kind or options or not backbone else []
    for one in kinds:
        one.fetch()
    show("All weights are here. This job needs no network.")
