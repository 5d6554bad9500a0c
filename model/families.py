"""Architectures by name."""

from model.baselines.captioner import Captioner
from model.baselines.feed_forward import FeedForwardModel
from model.baselines.ngram import NgramModel
from model.baselines.recurrent import RecurrentModel
from model.baselines.seq2seq import Seq2Seq
from model.decoder_only import DecoderOnly
from model.encoder_only import EncoderOnly
from model.family import Family
from model.speech import SpeechTransformer
from model.swin import Swin
from model.transformer import Transformer

FAMILIES: dict[str, type[Family]] = {
    "transformer": Transformer,
    "decoder": DecoderOnly,
    "encoder": EncoderOnly,
    "speech": SpeechTransformer,
    "swin": Swin,
    "seq2seq": Seq2Seq,
    "captioner": Captioner,
    "recurrent": RecurrentModel,
    "feedforward": FeedForwardModel,
    "ngram": NgramModel,
}
