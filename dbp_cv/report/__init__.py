"""Presentation of results: terminal text (`*_text`), HTML pages (`*_page`) and figures (`plots`).

The text modules do not import Matplotlib, so a command that writes no page starts faster.
"""

import logging

# Without a writable home directory, importing Matplotlib logs warnings about its cache, although
# it falls back to a temporary one.
logging.getLogger("matplotlib").addHandler(logging.NullHandler())
