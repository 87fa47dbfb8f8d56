"""Writes the table that assets.h declares."""

import sys
from pathlib import Path

output, *names = sys.argv[1:]
rows = ["".join(f"\\{byte:o}" for byte in Path(name).read_bytes()) for name in names]
table = "".join(f'    {{"{Path(name).name}", "{row}"}},\n' for name, row in zip(names, rows, strict=True))
Path(output).write_text(f'#include "server/web/assets.h"\n\nconst Asset assets[] = {{\n{table}    {{0}},\n}};\n')
