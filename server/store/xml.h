/* As much of XML as the replies of AWS's services need. Any thread may call this. */
#pragma once

#include <glib.h>

/* The texts of the elements with that name, as a text list that the caller owns. */
GPtrArray *xml_texts(const GString *document, const char *element);
