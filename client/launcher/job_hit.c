#include "client/launcher/job_hit.h"

#include "common/base/fs.h"
#include "common/project/layout.h"
#include "common/project/plain_call.h"

#include <string.h>
#include <unistd.h>

char *job_hit_parameter(const Invocation *invocation)
{
    mode_t mask = umask(0);
    umask(mask);
    const char *path = g_getenv("PATH");
    if (!invocation->mode->has_worker || !invocation->local || !path || mask != LAYOUT_UMASK || invocation->terminal ||
        invocation->exact || !plain_call_fits(invocation->line))
        return NULL;
    return g_strconcat("plain=", digest_of(path, strlen(path)).hex, NULL);
}

bool job_hit_take(const UnitReply *reply)
{
    if (!reply || g_strcmp0(reply->state, REPLY_DELIVERED) != 0)
        return false;
    for (int fd = STDERR_FILENO; fd >= STDOUT_FILENO; fd--)
        if (reply->streams[fd - 1])
            fs_write_all(fd, reply->streams[fd - 1], strlen(reply->streams[fd - 1]), "messages", NULL);
    return true;
}

bool job_hit_try(const Invocation *invocation)
{
    g_autofree char *parameter = job_hit_parameter(invocation);
    if (!parameter)
        return false;
    g_autofree char *target = g_strconcat("/job/hit?", parameter, NULL);
    g_autoptr(UnitCommand) command = invocation_command(invocation, invocation->local);
    g_autoptr(json_t) question = shape_encode(&unit_command_shape, command);
    g_autoptr(Api) api = api_new(NULL, NULL);
    g_autoptr(json_t) answer = api_json(api, "POST", target, question, NULL);
    g_autoptr(UnitReply) reply = shape_decode(&unit_reply_shape, answer, NULL);
    return job_hit_take(reply);
}
