/* Where this system keeps the certificate authorities that it trusts. Any thread may call this. */
#pragma once

#include <curl/curl.h>

/* Has `curl` trust the file that `variable` names, else SSL_CERT_FILE's, else the system's. `variable` may be NULL.
 * libcurl knows only the place of the system that it was built for, and the portable archive runs on others. */
void authorities_apply(CURL *curl, const char *variable);
