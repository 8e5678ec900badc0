"""What the student is shown of the target: ClassMix, strong augmentation and masking."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torchvision.transforms.v2.functional import gaussian_blur

from dataforge.models.segmenter import MEAN
from dataforge.training import colour

_JITTER = 0.2  # the strength of DACS's colour jitter
_MASKED_SHARE = 0.7  # r in MIC
_BLOCKS_ACROSS = 16  # 32 pixels at the papers' crop of 512, and 64 at HRDA's 1024


def class_mix_mask(label: Tensor, random: np.random.Generator) -> Tensor:
    """bool N x H x W: for each image, the pixels of half the label values that the whole batch holds."""
    present = torch.bincount(label.flatten()).nonzero()[:, 0].tolist()
    chosen = np.zeros((len(label), 256), bool)
    for row in chosen:
        row[random.choice(present, math.ceil(len(present) / 2), replace=False)] = True
    return torch.from_numpy(chosen).to(label.device).gather(1, label.flatten(1).long()).view_as(label)


def strongly_augmented(images: Tensor, random: np.random.Generator) -> Tensor:
    """Colour jitter with chance 0.8, then blur with chance 0.5. The coins are tossed once for the batch."""
    jitter, blur = random.random() < 0.8, random.random() < 0.5
    results = []
    with torch.autocast(images.device.type, enabled=False):
        for image in images:
            if jitter:
                light, contrast, saturation, hue = random.uniform(-_JITTER, _JITTER, 4).tolist()
                changes = [
                    (colour.brighten, 255 * light),
                    (colour.scale_contrast, 1 + contrast),
                    (colour.scale_saturation, 1 + saturation),
                    (colour.turn_hue, hue),
                ]
                for index in random.permutation(len(changes)):
                    change, amount = changes[index]
                    image = change(image, amount)
            if blur:  # taps beyond the fifth weigh under 1e-6, so 11 stand for the papers' 51
                image = gaussian_blur(image, [11, 11], [random.uniform(0.15, 1.15)])
            results.append(image)
    return torch.stack(results)


def masked(images: Tensor, random: np.random.Generator) -> Tensor:
    """Most blocks become the mean colour, which the network sees as 0."""
    count, _, height, width = images.shape
    block = min(height, width) / _BLOCKS_ACROSS
    dropped = torch.from_numpy(random.random((count, 1, round(height / block), round(width / block))) < _MASKED_SHARE)
    dropped = functional.interpolate(dropped.to(images), (height, width)).bool()
    return torch.where(dropped, images.new_tensor(MEAN).view(3, 1, 1), images)
