"""From a model's last states to its loss."""

from torch import Tensor

from regard.nn.loss import vocabulary_loss
from regard.nn.models.architectures import AnyModel
from regard.nn.models.transformer import Transformer
from regard.train.objective import Loss


def loss_of(model: AnyModel, states: Tensor, labels: Tensor, smoothing: float = 0.0) -> Loss:
    """Of states [N,E] against labels [N]. What is reported has no smoothing."""
    if isinstance(model, Transformer) and model.config.output_scale != 1:
        states = states * model.config.output_scale
    weight = model.embedding.weight if model.output.weight is None else model.output.weight
    smoothed, plain = vocabulary_loss(states, weight, model.output.bias, labels, smoothing)
    return Loss(smoothed, len(labels), plain)
