/* The files of assets/, which the build compiles in. */
#pragma once

typedef struct {
    const char *name;
    const char *text;
} Asset;

/* It ends with an empty row. */
extern const Asset assets[];
