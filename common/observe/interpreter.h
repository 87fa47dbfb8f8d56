/* What the kernel opens to run a file. */
#pragma once

/* The program after a script's "#!", or an ELF program's loader; NULL for neither. The caller owns it. */
char *interpreter_of(int fd);
