"""rdmakit, except that the RC probe hangs or crashes inside C, as it would with a sick driver."""

import ctypes
import sys

from rdmakit.cli import main
from rdmakit.probes import loopback

HOLDING_THE_GIL = ctypes.PyDLL(None)
loopback.PROBES["rc"] = {"hang": lambda _: HOLDING_THE_GIL.sleep(900), "crash": lambda _: ctypes.string_at(0)}[
    sys.argv[1]
]
sys.exit(main(sys.argv[2:]))
