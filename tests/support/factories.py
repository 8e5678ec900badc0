"""Models for `--model tests.support.factories:...`."""

import torch


def colours(classes=8):
    """A fixed function of a pixel's neighbourhood."""
    torch.manual_seed(0)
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
