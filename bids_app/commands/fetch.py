"""f2s fetch ATLAS..."""

import logging
from argparse import Namespace

from f2s_bids_app.commands import DONE, SOME_FAILED
from f2s_pipeline.atlas import templateflow
from f2s_pipeline.errors import InputError

log = logging.getLogger("f2s")


def run(arguments: Namespace) -> int:
    status = DONE
    for name in arguments.atlases:
        try:
            files = templateflow.fetch(name, arguments.space)
            log.info(
                "%s is whole, with %d regions: %s", name, len(files.read().regions), files.image
            )
        except InputError as error:
            log.error("%s", error)
            status = SOME_FAILED
    return status
