"""Copy a finished run into the package, as the shipped model of its folder's name.

python scripts/ship_model.py runs/NAME IMAGES

The images are public, so their people are stored as plain hashes, which every user's key recognises.
"""

import shutil
import sys
from pathlib import Path

from napari_uqrecon.inference.card import CARD_NAME, PRETRAINED, read_card, weights_path
from napari_uqrecon.io.identity import keyed, plain_hash
from uqrecon_training.data.sources import index_sources

run, images = map(Path, sys.argv[1:])
card, shipped = read_card(run), PRETRAINED / run.name
plain = {keyed(name): name for name in (plain_hash(source.patient_id) for source in index_sources(images, None))}
cohorts = {
    name: cohort.model_copy(update={"patients": tuple(sorted(plain[one] for one in cohort.patients)), "key": None})
    for name, cohort in (("trained_on", card.trained_on), ("calibrated_on", card.calibrated_on))
}
shutil.rmtree(shipped)
shipped.mkdir()
for network in card.networks:
    shutil.copyfile(weights_path(run, network), weights_path(shipped, network))
card.model_copy(update=cohorts).write(shipped / CARD_NAME)
