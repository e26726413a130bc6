"""The published families, a file each."""

from regard.errors import RegardError
from regard.spec.config import TransformerConfig
from regard.spec.families.bart import BART
from regard.spec.families.bert import BERT, DISTILBERT, MPNET, ROBERTA, XLM_ROBERTA
from regard.spec.families.family import Family
from regard.spec.families.gpt2 import GPT2
from regard.spec.families.llama import LLAMA
from regard.spec.families.marian import MARIAN
from regard.spec.families.t5 import T5
from regard.spec.reading import brief
from regard.spec.settings import Settings

__all__ = ["FAMILIES", "Family", "identify"]

FAMILIES = {
    family.name: family
    for family in (T5, BART, MARIAN, GPT2, LLAMA, BERT, DISTILBERT, ROBERTA, XLM_ROBERTA, MPNET)
}


def identify(settings: Settings) -> tuple[Family, TransformerConfig]:
    """The family that a config.json belongs to, and the model that it describes."""
    family = settings.choice("model_type", FAMILIES)
    declared = settings.items("architectures")
    if declared and not any(name in family.architectures for name in declared):
        able = "" if family.kind == "encoder-only" else " that generates text,"
        raise RegardError(
            f"{settings.path}: the architecture {brief(declared[0])} is not supported; "
            f"expected one{able} such as {family.architectures[0]}"
        )
    settings.require(is_encoder_decoder=family.kind == "encoder-decoder", quantization_config=None)
    return family, family.translate_config(settings)
