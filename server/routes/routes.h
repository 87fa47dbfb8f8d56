/* The API: one table, and a file of handlers per resource. docs/openapi.yaml describes each row. */
#pragma once

#include "server/http/request.h"

extern const Route routes[];

typedef bool Handler(Request *request, GError **error);

Handler handle_health, handle_status, handle_self, handle_history, handle_metrics;
Handler handle_counts, handle_scope_search;
Handler handle_blob_get, handle_blob_put, handle_blob_check, handle_blobs_missing, handle_blobs_put, handle_blobs_fetch;
Handler handle_source_resolve, handle_fetch, handle_fetch_pack, handle_fetch_progress;
/* Under the name that the request's `watch` gives it. */
Visit *begin_visit(const Request *request, GError **error);
Handler handle_environment_list, handle_image_push;
Handler handle_job_submit, handle_job_list, handle_job_get, handle_job_log, handle_job_cancel;
Handler handle_job_units, handle_job_artifact;
Handler handle_toolchains, handle_unit_lookup, handle_unit_cost, handle_unit_submit, handle_unit_get;
Handler handle_client_get, handle_programs_get;
Handler handle_purge, handle_purge_last;
Handler handle_key_add, handle_key_list, handle_key_revoke, handle_token_add;
Handler handle_archive_list, handle_archive_put, handle_archive_delete, handle_archive_lookup;
Handler handle_chunks_missing, handle_chunks_put, handle_chunks_fetch;
Handler handle_scope_list, handle_scope_get;
Handler handle_tool_get, handle_tool_put, handle_tool_delete, handle_tool_propfind;
bool hurry_tool_get(Request *request);
void note_cache_read(const Request *request);
void note_cache_write(const Request *request);
Handler handle_worker_register, handle_worker_leave, handle_worker_heartbeat;
Handler handle_lease_take, handle_lease_finish;
Handler handle_login_create, handle_login_by_link, handle_login_by_token, handle_logout;
