/* Says which party is at fault where a call gets no answer from the farm, and what to do about it. */
#pragma once

#include "common/net/config.h"
#include "common/net/http_proxy.h"

#include <curl/curl.h>

/* Whether a proxy has refused the last call on `curl` in a way that waiting does not mend. */
bool api_failure_is_lasting(CURL *curl);

/* Both record a failure and return false. `proxy` is NULL where there is none. The first is for a `result` other than
 * CURLE_OK, with libcurl's `detail`; the second for a reply that is neither a success nor a problem document. */
bool api_fail_transport(CURL *curl, CURLcode result, const char *detail, const Config *config, const HttpProxy *proxy,
                        GError **error);
bool api_fail_reply(long status, const Config *config, const HttpProxy *proxy, GError **error);
