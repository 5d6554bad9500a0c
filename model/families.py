"""Architectures by name."""

from model.baselines.feed_forward import FeedForwardModel
from model.baselines.ngram import NgramModel
from model.baselines.recurrent import RecurrentModel
from model.baselines.seq2seq import Seq2Seq
from model.decoder_only import DecoderOnly
from model.family import Family
from model.transformer import Transformer

FAMILIES: dict[str, type[Family]] = {
    "transformer": Transformer,
    "decoder": DecoderOnly,
    "seq2seq": Seq2Seq,
    "recurrent": RecurrentModel,
    "feedforward": FeedForwardModel,
    "ngram": NgramModel,
}
