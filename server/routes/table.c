#include "server/routes/routes.h"

#include "common/content/cache_key.h"
#include "server/web/pages.h"

/* The dispatcher checks role and size before a handler runs. */
/* clang-format off */
const Route routes[] = {
    {"GET",    "/healthz",                 ROLE_UNSIGNED,               0,              handle_health},
    {"GET",    "/v1/status",               ROLES_VIEWING,               0,              handle_status},
    {"GET",    "/v1/self",                 ROLES_SIGNED,                0,              handle_self},
    {"GET",    "/v1/client/{}",            ROLES_INSTALLING,            0,              handle_client_get},
    {"GET",    "/v1/programs/{}",          ROLES_INSTALLING,            0,              handle_programs_get},
    {"GET",    "/v1/history",              ROLES_VIEWING,               0,              handle_history},
    {"POST",   "/v1/counts",               ROLES_READING,               4 * KIB,        handle_counts},
    {"GET",    "/metrics",                 ROLES_READING | OR_TOKEN,    0,              handle_metrics},

    {"GET",    "/cache/ccache/{*}",        ROLES_CACHE_READING,         0,              handle_tool_get, hurry_tool_get, note_cache_read},
    {"PUT",    "/cache/ccache/{*}",        ROLES_CACHE_WRITING,         MAX_BLOB_SIZE,  handle_tool_put, NULL, note_cache_write},
    {"DELETE", "/cache/ccache/{*}",        ROLES_CACHE_WRITING,         0,              handle_tool_delete, NULL, note_cache_write},
    {"GET",    "/cache/sccache/{*}",       ROLES_CACHE_READING,         0,              handle_tool_get, hurry_tool_get, note_cache_read},
    {"PUT",    "/cache/sccache/{*}",       ROLES_CACHE_WRITING,         MAX_BLOB_SIZE,  handle_tool_put, NULL, note_cache_write},
    {"PROPFIND", "/cache/sccache/{*}",     ROLES_CACHE_READING,         4 * KIB,        handle_tool_propfind},
    {"GET",    "/cache/bazel/{*}",         ROLES_CACHE_READING,         0,              handle_tool_get, hurry_tool_get, note_cache_read},
    {"PUT",    "/cache/bazel/{*}",         ROLES_CACHE_WRITING,         MAX_BLOB_SIZE,  handle_tool_put, NULL, note_cache_write},
    {"GET",    "/cache/gradle/{*}",        ROLES_CACHE_READING,         0,              handle_tool_get, hurry_tool_get, note_cache_read},
    {"PUT",    "/cache/gradle/{*}",        ROLES_CACHE_WRITING,         MAX_BLOB_SIZE,  handle_tool_put, NULL, note_cache_write},

    {"GET",    "/v1/cache/entries",        ROLES_CACHE_READING,         0,              handle_archive_list},
    {"POST",   "/v1/cache/entries",        ROLES_CACHE_WRITING,         4 * KIB,        handle_archive_put},
    {"DELETE", "/v1/cache/entries",        ROLES_CACHE_WRITING,         0,              handle_archive_delete},
    {"POST",   "/v1/cache/lookup",         ROLES_CACHE_READING,         64 * KIB,       handle_archive_lookup},
    {"POST",   "/v1/cache/chunks",         ROLES_CACHE_WRITING,         MAX_CHUNK_BATCH_SIZE, handle_chunks_put},
    {"POST",   "/v1/cache/chunks/missing", ROLES_CACHE_WRITING,         MIB,            handle_chunks_missing},
    {"POST",   "/v1/cache/chunks/fetch",   ROLES_CACHE_READING,         2 * MIB,        handle_chunks_fetch},
    {"GET",    "/v1/cache/scopes",         ROLES_VIEWING,               0,              handle_scope_list},
    {"GET",    "/v1/cache/scope",          ROLES_VIEWING,               0,              handle_scope_get},
    {"GET",    "/v1/cache/search",         ROLES_VIEWING,               0,              handle_scope_search},

    {"POST",   "/v1/blobs",                ROLES_WRITING | ROLE_WORKER, MAX_BATCH_SIZE, handle_blobs_put},
    {"POST",   "/v1/blobs/missing",        ROLES_WRITING | ROLE_WORKER, MIB,            handle_blobs_missing},
    {"POST",   "/v1/blobs/fetch",          ROLES_READING | ROLE_WORKER, MIB,            handle_blobs_fetch},
    {"GET",    "/v1/blobs/{}",             ROLES_READING | ROLE_WORKER, 0,              handle_blob_get},
    {"PUT",    "/v1/blobs/{}",             ROLES_WRITING | ROLE_WORKER, MAX_BLOB_SIZE,  handle_blob_put},
    {"POST",   "/v1/blobs/{}/check",       ROLES_READING | ROLE_WORKER, 0,              handle_blob_check},

    {"POST",   "/v1/sources",              ROLES_BUILDING,              MIB,            handle_source_resolve},
    {"POST",   "/v1/jobs",                 ROLES_BUILDING,              MIB,            handle_job_submit},
    {"GET",    "/v1/jobs",                 ROLES_VIEWING,               0,              handle_job_list},
    {"GET",    "/v1/jobs/{}",              ROLES_VIEWING,               0,              handle_job_get},
    {"GET",    "/v1/jobs/{}/log",          ROLES_VIEWING,               0,              handle_job_log},
    {"GET",    "/v1/jobs/{}/units",        ROLES_VIEWING,               0,              handle_job_units},
    {"GET",    "/v1/jobs/{}/artifact",     ROLES_VIEWING,               0,              handle_job_artifact},
    {"POST",   "/v1/jobs/{}/cancel",       ROLES_BUILDING,              KIB,            handle_job_cancel},
    {"POST",   "/v1/purge",                ROLES_BUILDING,              KIB,            handle_purge},
    {"GET",    "/v1/purge",                ROLES_READING,               0,              handle_purge_last},

    {"GET",    "/v1/environments",         ROLES_VIEWING,               0,              handle_environment_list},
    {"POST",   "/v1/images",               ROLES_BUILDING,              MAX_BLOB_SIZE,  handle_image_push},

    {"POST",   "/v1/fetches",              ROLE_WORKER,                  64 * KIB,       handle_fetch},
    {"POST",   "/v1/fetches/pack",         ROLE_WORKER,                  64 * MIB,       handle_fetch_pack},
    {"GET",    "/v1/fetches/{}",           ROLES_BUILDING | ROLE_WORKER, 0,              handle_fetch_progress},

    {"GET",    "/v1/toolchains",           ROLES_READING,                0,              handle_toolchains},
    {"GET",    "/v1/results/{}",           ROLES_READING | ROLE_WORKER,  0,              handle_unit_lookup},
    {"GET",    "/v1/costs/{}",             ROLE_WORKER,                  0,              handle_unit_cost},
    {"POST",   "/v1/units",                ROLES_BUILDING | ROLE_WORKER, 16 * MIB,       handle_unit_submit},
    {"GET",    "/v1/units/{}",             ROLES_BUILDING | ROLE_WORKER, 0,              handle_unit_get},

    {"POST",   "/v1/keys",                 ROLE_ADMIN,                  4 * KIB,        handle_key_add},
    {"GET",    "/v1/keys",                 ROLE_ADMIN,                  0,              handle_key_list},
    {"DELETE", "/v1/keys/{}",              ROLE_ADMIN,                  0,              handle_key_revoke},
    {"POST",   "/v1/tokens",               ROLE_ADMIN,                  4 * KIB,        handle_token_add},
    {"GET",    "/v1/tokens",               ROLE_ADMIN,                  0,              handle_key_list},
    {"DELETE", "/v1/tokens/{}",            ROLE_ADMIN,                  0,              handle_key_revoke},

    {"PUT",    "/v1/workers/{}",           ROLE_WORKER,                 MIB,            handle_worker_register},
    {"DELETE", "/v1/workers/{}",           ROLE_WORKER,                 0,              handle_worker_leave},
    {"POST",   "/v1/workers/{}/heartbeat", ROLE_WORKER,                 16 * MIB,       handle_worker_heartbeat},
    {"POST",   "/v1/workers/{}/lease",     ROLE_WORKER,                 KIB,            handle_lease_take},
    {"POST",   "/v1/workers/{}/result",    ROLE_WORKER,                 64 * MIB,       handle_lease_finish},

    {"GET",    "/",                        ROLES_VIEWING,               0,              handle_page},
    {"GET",    "/jobs",                    ROLES_VIEWING,               0,              handle_page},
    {"GET",    "/jobs/{}",                 ROLES_VIEWING,               0,              handle_page},
    {"GET",    "/workers",                 ROLES_VIEWING,               0,              handle_page},
    {"GET",    "/cache",                   ROLES_VIEWING,               0,              handle_page},
    {"GET",    "/assets/{}",               ROLES_VIEWING,               0,              handle_asset},
    {"POST",   "/v1/logins",               ROLES_READING,               0,              handle_login_create},
    {"GET",    "/login",                   ROLE_UNSIGNED,               0,              handle_login_by_link},
    {"POST",   "/login",                   ROLE_UNSIGNED,               4 * KIB,        handle_login_by_token},
    {"POST",   "/logout",                  ROLES_VIEWING,               0,              handle_logout},
    {0},
};
/* clang-format on */
