/* An artifact's summary, for people. */
#pragma once

#include "common/base/json.h"

/* One printable line, which is empty where `holds` is NULL. The caller owns it. */
char *holds_text(const json_t *holds);
