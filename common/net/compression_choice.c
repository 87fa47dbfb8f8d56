#include "common/net/compression_choice.h"

/* Each try that loses makes the wait for the next one longer, so that a slow link pays for few of them. */
static bool stays_plain(CompressionChoice *choice, double cost)
{
    choice->plain_cost = choice->plain_cost > 0 ? (choice->plain_cost + cost) / 2 : cost;
    if (choice->plain_cost <= choice->compressed_cost) {
        choice->pause = 0;
        return true;
    }
    choice->pause = 4 * choice->pause + 1;
    choice->paused = 0;
    choice->plain_cost = 0;
    return false;
}

bool compression_choice_note(CompressionChoice *choice, int64_t bytes, int64_t from, int64_t busy, int64_t now)
{
    choice->started_at = choice->bytes ? choice->started_at : from;
    choice->bytes += bytes;
    choice->busy += busy;
    if (choice->bytes < choice->stretch)
        return false;
    bool was_plain = choice->plain;
    int64_t time = now - choice->started_at;
    double cost = (double)time / (double)choice->bytes;
    if (was_plain) {
        choice->plain = stays_plain(choice, cost);
    } else {
        choice->compressed_cost = cost;
        /* Where the compressor mostly waits, the link is far too slow. */
        choice->plain = ++choice->paused >= choice->pause && choice->busy > time / 3;
    }
    choice->bytes = choice->busy = 0;
    return choice->plain != was_plain;
}
