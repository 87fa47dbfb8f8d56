#include "common/pace.h"

/* Each try that loses makes the wait for the next one longer, so that a slow link pays for few of them. */
static bool stays_plain(Pace *pace, double cost)
{
    pace->plain_cost = pace->plain_cost > 0 ? (pace->plain_cost + cost) / 2 : cost;
    if (pace->plain_cost <= pace->compressed_cost) {
        pace->pause = 0;
        return true;
    }
    pace->pause = 4 * pace->pause + 1;
    pace->paused = 0;
    pace->plain_cost = 0;
    return false;
}

bool pace_note(Pace *pace, int64_t bytes, int64_t from, int64_t busy, int64_t now)
{
    pace->started_at = pace->bytes ? pace->started_at : from;
    pace->bytes += bytes;
    pace->busy += busy;
    if (pace->bytes < pace->stretch)
        return false;
    bool was_plain = pace->plain;
    int64_t time = now - pace->started_at;
    double cost = (double)time / (double)pace->bytes;
    if (was_plain) {
        pace->plain = stays_plain(pace, cost);
    } else {
        pace->compressed_cost = cost;
        /* Where the compressor mostly waits, the link is far too slow. */
        pace->plain = ++pace->paused >= pace->pause && pace->busy > time / 3;
    }
    pace->bytes = pace->busy = 0;
    return pace->plain != was_plain;
}
