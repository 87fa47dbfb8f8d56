#include "server/routes/pace.h"

#include "common/bounds.h"

/* Several times what the sockets' buffers hold. */
#define STRETCH (16 * MIB)

bool pace_note(Pace *pace, int64_t bytes, int64_t from, int64_t now)
{
    pace->started_at = pace->bytes ? pace->started_at : from;
    pace->bytes += bytes;
    pace->busy += now - from;
    if (pace->settled || pace->bytes < STRETCH)
        return false;
    /* Going without is tried only while the link waits for the compressor, and given up for good once it is slower. */
    int64_t time = now - pace->started_at;
    bool changes = pace->plain ? time > pace->compressed_time : pace->busy > time / 2;
    *pace = (Pace){pace->plain != changes, pace->plain && changes,
                   .compressed_time = pace->plain ? pace->compressed_time : time};
    return changes;
}
