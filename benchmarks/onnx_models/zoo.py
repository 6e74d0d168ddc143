"""The models: the smallest variant of each architecture, with random weights, small inputs and a small vocabulary."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

CLASSES, VOCABULARY = 10, 1000

Inputs = dict[str, Tensor]


@dataclass(frozen=True)
class Architecture:
    build: Callable[[], nn.Module]
    inputs: Callable[[int, int], Inputs]  # Keyword arguments, given a batch size and a length.
    loss: str
    has_length: bool = False


def fixed(*shape: int, name: str = "x") -> Callable[[int, int], Inputs]:
    return lambda batch, _: {name: torch.randn(batch, *shape)}


def sequences(features: int) -> Callable[[int, int], Inputs]:
    return lambda batch, length: {"x": torch.randn(batch, length, features)}


def tokens(batch: int, length: int) -> Inputs:
    """Each sample has one more token of padding than the one before."""
    mask = torch.arange(length) < length - torch.arange(batch)[:, None]
    return {"input_ids": torch.randint(1, VOCABULARY, (batch, length)), "attention_mask": mask.long()}


class LstmClassifier(nn.Module):
    def __init__(self, features: int, hidden: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(features, hidden, num_layers=2, batch_first=True, bidirectional=True)
        self.head = nn.Linear(2 * hidden, CLASSES)

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.head(self.lstm(x)[0][:, -1])
        return logits


class GruTagger(nn.Module):
    def __init__(self, features: int, hidden: int) -> None:
        super().__init__()
        self.gru = nn.GRU(features, hidden, batch_first=True)
        self.head = nn.Linear(hidden, CLASSES)

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.head(self.gru(x)[0])
        return logits


class EncoderClassifier(nn.Module):
    def __init__(self, width: int, heads: int, layers: int) -> None:
        super().__init__()
        layer = nn.TransformerEncoderLayer(width, heads, 2 * width, activation="gelu", batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, layers, enable_nested_tensor=False)
        self.head = nn.Linear(width, CLASSES)

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.head(self.encoder(x).mean(1))
        return logits


class UNet(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()

        def block(inputs: int, outputs: int) -> nn.Module:
            return nn.Sequential(nn.Conv2d(inputs, outputs, 3, padding=1), nn.GroupNorm(2, outputs), nn.SiLU())

        self.down1, self.down2, self.middle = block(3, width), block(width, width), block(width, 2 * width)
        self.upsample = nn.ConvTranspose2d(2 * width, width, 2, stride=2)
        self.up2, self.up1 = block(2 * width, width), block(2 * width, width)
        self.head = nn.Conv2d(width, 2, 1)

    def forward(self, x: Tensor) -> Tensor:
        full = self.down1(x)
        half = self.down2(functional.max_pool2d(full, 2))
        x = self.upsample(self.middle(functional.max_pool2d(half, 2)))
        x = functional.interpolate(self.up2(torch.cat([x, half], 1)), scale_factor=2)
        result: Tensor = self.head(self.up1(torch.cat([x, full], 1)))
        return result


class InvertedResidual(nn.Module):
    """EfficientNet's block, between a stem and a head."""

    def __init__(self) -> None:
        from torchvision.ops import Conv2dNormActivation, SqueezeExcitation, StochasticDepth

        super().__init__()
        self.stem = Conv2dNormActivation(3, 4, stride=2, activation_layer=nn.ReLU6)
        self.block = nn.Sequential(
            Conv2dNormActivation(4, 8, 1, activation_layer=nn.Hardswish),
            Conv2dNormActivation(8, 8, groups=8, activation_layer=nn.SiLU),
            SqueezeExcitation(8, 2),
            Conv2dNormActivation(8, 4, 1, activation_layer=None),
            StochasticDepth(0.3, "row"),
        )
        self.head = nn.Sequential(
            nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(0.3, inplace=True), nn.Linear(4, CLASSES)
        )

    def forward(self, x: Tensor) -> Tensor:
        x = self.stem(x)
        logits: Tensor = self.head(x + self.block(x))
        return logits


class PooledOutput(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixel_values: Tensor) -> Tensor:
        pooled: Tensor = self.model(pixel_values).pooler_output
        return pooled


def from_torchvision(name: str, **options: object) -> nn.Module:
    import torchvision

    model: nn.Module = torchvision.models.get_model(name, num_classes=CLASSES, **options)
    return model


def from_timm(name: str, **options: int) -> nn.Module:
    import timm

    model: nn.Module = timm.models.model_entrypoint(name)(num_classes=CLASSES, **options)
    return model


def from_transformers(name: str, config: dict[str, object], **options: object) -> nn.Module:
    import transformers

    kind = getattr(transformers, name)
    model: nn.Module = kind(kind.config_class(**config), **options)
    return model


def convnext() -> nn.Module:
    """Has torchvision's blocks, in the sizes of ConvNeXt-Atto."""
    from torchvision.models.convnext import CNBlockConfig, ConvNeXt

    stages = [CNBlockConfig(*sizes) for sizes in [(40, 80, 2), (80, 160, 2), (160, 320, 6), (320, None, 2)]]
    model: nn.Module = ConvNeXt(stages, stochastic_depth_prob=0.1, layer_scale=0.5, num_classes=CLASSES)
    return model


def minilm() -> nn.Module:
    sizes = {"hidden_size": 384, "num_hidden_layers": 6, "num_attention_heads": 12, "intermediate_size": 1536}
    return from_transformers("BertModel", {"vocab_size": VOCABULARY, **sizes}, add_pooling_layer=False)


def distilgpt2() -> nn.Module:
    vocabulary = {"vocab_size": VOCABULARY, "bos_token_id": 0, "eos_token_id": 0}
    return from_transformers("GPT2LMHeadModel", {"n_layer": 6, "use_cache": False, **vocabulary})


def dinov2() -> nn.Module:
    """Keeps the position embeddings of 518 pixels, so that it has to interpolate them."""
    sizes = {"hidden_size": 384, "num_attention_heads": 6, "image_size": 518, "patch_size": 14}
    return PooledOutput(from_transformers("Dinov2Model", dict(sizes)))


def whisper_encoder() -> nn.Module:
    from transformers.models.whisper.modeling_whisper import WhisperEncoder

    model: nn.Module = WhisperEncoder(WhisperEncoder.config_class(max_source_positions=32))
    return model


IMAGES = fixed(3, 64, 64)

MODELS = {
    "lstm": Architecture(lambda: LstmClassifier(16, 32), sequences(16), "cross", has_length=True),
    "gru": Architecture(lambda: GruTagger(16, 32), sequences(16), "cross", has_length=True),
    "transformer_encoder": Architecture(lambda: EncoderClassifier(64, 4, 2), sequences(64), "cross", has_length=True),
    "unet": Architecture(lambda: UNet(16), fixed(3, 32, 32), "mse"),
    "resnet18": Architecture(lambda: from_torchvision("resnet18"), IMAGES, "cross"),
    "squeezenet": Architecture(lambda: from_torchvision("squeezenet1_1"), IMAGES, "cross"),
    "mobilenet_v2": Architecture(lambda: from_torchvision("mobilenet_v2"), IMAGES, "cross"),
    "mobilenet_v3": Architecture(lambda: from_torchvision("mobilenet_v3_small"), IMAGES, "cross"),
    "minilm": Architecture(minilm, tokens, "mse", has_length=True),
    "distilgpt2": Architecture(distilgpt2, tokens, "cross", has_length=True),
    "convnext": Architecture(convnext, IMAGES, "cross"),
    "whisper_encoder": Architecture(whisper_encoder, fixed(80, 64, name="input_features"), "mse"),
    "vit": Architecture(lambda: from_timm("vit_tiny_patch16_224", img_size=64), IMAGES, "cross"),
    "shufflenet_v2": Architecture(lambda: from_torchvision("shufflenet_v2_x0_5"), IMAGES, "cross"),
    "dinov2": Architecture(dinov2, fixed(3, 56, 56, name="pixel_values"), "mse"),
    "mobilevit": Architecture(lambda: from_timm("mobilevit_xxs"), IMAGES, "cross"),
    "lraspp": Architecture(
        lambda: from_torchvision("lraspp_mobilenet_v3_large", weights_backbone=None),
        fixed(3, 64, 64, name="input"),
        "mse",
    ),
    "efficientnet_b0": Architecture(lambda: from_torchvision("efficientnet_b0"), IMAGES, "cross"),
}

# These are small enough to be kept as tests.
FIXTURES = {
    "tiny_convolution": Architecture(InvertedResidual, fixed(3, 8, 8), "cross"),
    "tiny_attention": Architecture(lambda: EncoderClassifier(8, 2, 1), sequences(8), "cross", has_length=True),
    "tiny_lstm": Architecture(lambda: LstmClassifier(3, 4), sequences(3), "cross", has_length=True),
    "tiny_gru": Architecture(lambda: GruTagger(3, 4), sequences(3), "cross", has_length=True),
    "tiny_unet": Architecture(lambda: UNet(4), fixed(3, 8, 8), "mse"),
}
