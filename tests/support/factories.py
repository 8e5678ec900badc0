"""Models for `--model tests.support.factories:...`."""

import torch


def colours(classes=8, seed=0):
    """A fixed function of a pixel's neighbourhood."""
    torch.manual_seed(seed)
    return torch.nn.Conv2d(3, classes, 3, padding=1)


def three_classes():
    return colours(3)


def nineteen_classes():
    return colours(19)


def red_against_green():
    network = torch.nn.Conv2d(3, 2, 1)
    network.weight.data = torch.tensor([[58.395, 0, 0], [0, 57.12, 0]]).view(2, 3, 1, 1) / 10
    network.bias.data = torch.tensor([123.675, 116.28]) / 10
    return network


class Pooling(torch.nn.Module):
    """Goes down and up by `factor`, like a U-Net. On other sides it fails with `skip`, and drops rows without."""

    def __init__(self, factor, skip):
        super().__init__()
        self.factor, self.skip, self.classify = factor, skip, colours(3)

    def forward(self, image):
        coarse = torch.nn.functional.avg_pool2d(image, self.factor)
        restored = torch.nn.functional.interpolate(coarse, scale_factor=self.factor)
        return self.classify(restored + image if self.skip else 20 * restored)


def always_the_first():
    network = colours(3)
    network.bias.data[0] = 1000
    return network
