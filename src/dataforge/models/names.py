"""The networks' names: `<head>-<backbone>`."""

RESNETS = {"r18": "resnet18.a1_in1k", "r50": "resnet50c.gluon_in1k", "r101": "resnet101c.gluon_in1k"}
MIT_DEPTHS = {
    "b0": (2, 2, 2, 2),
    "b1": (2, 2, 2, 2),
    "b2": (3, 4, 6, 3),
    "b3": (3, 4, 18, 3),
    "b4": (3, 8, 27, 3),
    "b5": (3, 6, 40, 3),
}
BACKBONE_NAMES = (*RESNETS, *MIT_DEPTHS)
MODEL_NAMES = (
    *(f"{head}-{backbone}" for head in ("deeplabv3plus", "deeplabv2") for backbone in RESNETS),
    *(f"{head}-{backbone}" for head in ("segformer", "daformer") for backbone in MIT_DEPTHS),
)
