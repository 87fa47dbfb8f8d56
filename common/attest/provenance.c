#include "common/attest/provenance.h"

#include <string.h>

static json_t *describe_subjects(const json_t *artifacts)
{
    json_t *subjects = json_array();
    json_each (artifact, artifacts) {
        json_array_append_new(subjects, json_pack("{sO s{sO} s{sO sO* sO*}}", "name", json_object_get(artifact, "path"),
                                                  "digest", "sha256", json_object_get(artifact, "sha256"),
                                                  "annotations", "size", json_object_get(artifact, "size"),
                                                  "executable", json_object_get(artifact, "executable"), "link",
                                                  json_object_get(artifact, "link")));
    }
    return subjects;
}

static json_t *describe_source(const json_t *source)
{
    g_autofree char *uri = json_text(source, "git")
                               ? g_strconcat("git+", json_text(source, "git"), "@",
                                             json_text_or(source, "ref", json_text(source, "commit")), NULL)
                               : NULL;
    return json_pack("{ss* ss* s{ss* ss*}}", "name", json_text(source, "path"), "uri", uri, "digest", "gitCommit",
                     json_text(source, "commit"), "accelfarmTree", json_text(source, "tree"));
}

/* A clone holds many commits. Its digest is its default branch's, and the rest stands beside that. */
static json_t *describe_fetch(const json_t *fetch)
{
    if (json_text(fetch, "url"))
        return json_pack("{ss* ss s{ss}}", "name", json_text(fetch, "path"), "uri", json_text(fetch, "url"), "digest",
                         "sha256", json_text(fetch, "sha256"));
    const json_t *refs = json_object_get(fetch, "refs"), *commits = json_object_get(fetch, "commits");
    const char *commit = json_text_or(refs, "HEAD", json_string_value(json_array_get(commits, 0)));
    return json_pack("{ss+ s{ss* ss} s{sO sO*}}", "uri", "git+", json_text_or(fetch, "git", ""), "digest", "gitCommit",
                     commit, "accelfarmRefs", json_canonical_digest(refs).hex, "annotations", "refs", refs, "commits",
                     commits);
}

static void describe_environment(json_t *resolved, const json_t *environment)
{
    if (!environment)
        return;
    json_array_append_new(resolved, json_pack("{ss s{ss*}}", "name", "environment", "digest", "accelfarmEnvironment",
                                              json_text(environment, "digest")));
    const char *image = json_text(environment, "image");
    if (image)
        json_array_append_new(resolved, json_pack("{ss* s{ss}}", "name",
                                                  json_text(json_object_get(environment, "declared"), "image"),
                                                  "digest", "sha256", image + strlen("sha256:")));
    json_each (package, json_object_get(environment, "packages"))
        json_array_append_new(resolved,
                              json_pack("{ss++ s{ss}}", "name", json_text(package, "channel"), "/",
                                        json_text(package, "file"), "digest", "sha256", json_text(package, "sha256")));
}

json_t *provenance_statement(const json_t *job, const char *farm_key)
{
    const json_t *source = json_object_get(job, "source");
    json_t *resolved = json_pack("[o]", describe_source(source));
    json_each (submodule, json_object_get(source, "submodules"))
        json_array_append_new(resolved, describe_source(submodule));
    json_each (dependency, json_object_get(job, "deps"))
        json_array_append_new(resolved, (json_text(dependency, "url") ? describe_fetch : describe_source)(dependency));
    json_each (fetch, json_object_get(job, "fetched"))
        if (json_text(fetch, "sha256") || json_object_get(fetch, "refs"))
            json_array_append_new(resolved, describe_fetch(fetch));
    describe_environment(resolved, json_object_get(job, "environment"));

    json_t *definition = json_pack("{ss s{sO sO} s{sO sO} so}", "buildType", "urn:accelfarm:job:v1",
                                   "externalParameters", "source", source, "manifest", json_object_get(job, "manifest"),
                                   "internalParameters", "toolchain", json_object_get(job, "toolchain"), "worker",
                                   json_object_get(job, "worker"), "resolvedDependencies", resolved);
    json_t *run = json_pack("{s{ss+} s{sO sO sO}}", "builder", "id", "urn:accelfarm:farm:", farm_key, "metadata",
                            "invocationId", json_object_get(job, "id"), "startedOn", json_object_get(job, "started"),
                            "finishedOn", json_object_get(job, "finished"));
    return json_pack("{ss so ss s{so so}}", "_type", "https://in-toto.io/Statement/v1", "subject",
                     describe_subjects(json_object_get(job, "artifacts")), "predicateType",
                     "https://slsa.dev/provenance/v1", "predicate", "buildDefinition", definition, "runDetails", run);
}

json_t *provenance_artifacts(const json_t *statement)
{
    json_t *artifacts = json_array();
    json_each (subject, json_object_get(statement, "subject")) {
        json_t *artifact = json_object();
        json_object_update(artifact, json_object_get(subject, "annotations"));
        json_object_set(artifact, "path", json_object_get(subject, "name"));
        json_object_set(artifact, "sha256", json_object_get(json_object_get(subject, "digest"), "sha256"));
        json_array_append_new(artifacts, artifact);
    }
    return artifacts;
}

static const json_t *predicate_part(const json_t *statement, const char *section, const char *part)
{
    return json_object_get(json_object_get(json_object_get(statement, "predicate"), section), part);
}

const json_t *provenance_request(const json_t *statement)
{
    return predicate_part(statement, "buildDefinition", "externalParameters");
}

const json_t *provenance_builder(const json_t *statement)
{
    return predicate_part(statement, "buildDefinition", "internalParameters");
}

const char *provenance_job_id(const json_t *statement)
{
    return json_text(predicate_part(statement, "runDetails", "metadata"), "invocationId");
}
