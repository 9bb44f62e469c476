from .holographic import Hologram as Hologram
from .job import recall as recall
from .limits import Limits as Limits
from .reading.text import parse_patterns as parse_patterns
from .results import RecallBatch as RecallBatch
from .results import RecallResult as RecallResult
from .results import RecallSequence as RecallSequence
