"""Tasks by name. A task knows its examples, batches, loss, predictions and metrics, and nothing of any architecture."""

from attnlab.tasks.base import Task
from attnlab.tasks.captioning import Captioning
from attnlab.tasks.classification import Classification
from attnlab.tasks.image_classification import ImageClassification
from attnlab.tasks.language_modeling import LanguageModeling
from attnlab.tasks.masked_language_modeling import MaskedLanguageModeling
from attnlab.tasks.question_answering import QuestionAnswering
from attnlab.tasks.speech_recognition import SpeechRecognition
from attnlab.tasks.summarization import Summarization
from attnlab.tasks.translation import Translation

TASKS: dict[str, type[Task]] = {
    "translation": Translation,
    "lm": LanguageModeling,
    "masked_lm": MaskedLanguageModeling,
    "classification": Classification,
    "question_answering": QuestionAnswering,
    "summarization": Summarization,
    "speech_recognition": SpeechRecognition,
    "image_classification": ImageClassification,
    "captioning": Captioning,
}
