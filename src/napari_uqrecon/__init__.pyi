from .api import calibrate as calibrate
from .api import evaluate as evaluate
from .api import plot as plot
from .inference.loading import load_model as load_model
from .inference.model import Model as Model
from .io.errors import UqreconError as UqreconError
from .io.from_array import from_array as from_array
from .io.prediction import Prediction as Prediction
from .io.prediction import load_prediction as load_prediction
from .io.volume import Volume as Volume
from .io.volume import open_volume as open_volume
from .mri.reference import read_reference as read_reference
from .mri.sample import sample_path as sample_path
from .networks.architectures import register_network as register_network

__version__: str
