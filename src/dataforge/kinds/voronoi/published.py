"""The paper's weights, as naoto0804/pytorch-AdaIN publishes them."""

VGG19_URL = "https://github.com/naoto0804/pytorch-AdaIN/releases/download/v0.0.0"
VGG19_FILES = {  # with their SHA-256
    "vgg_normalised.pth": "804ca2835ecf7539f0cd2a7ac3c18ce81e6f8468969ae7117ac0c148d286bb4a",
    "decoder.pth": "379ca41d59f3a37eed3599bbbc2560c19da5c458870a5ffd3a9dd41aa88f9472",
}
