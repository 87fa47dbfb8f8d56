/* The shell scripts in this folder, compiled in as text. Each is named after its file. */
#pragma once

extern const char script_probe[];         /* toolchains/probe.sh */
extern const char script_prologue[];      /* job/prologue.sh */
extern const char script_repositories[];  /* job/repositories.sh */
extern const char script_build_systems[]; /* recipes/build_systems.sh */
extern const char script_disassemble[];   /* summary/disassemble.sh */
