#include "workers/job/wrappers.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/project/wrapper.h"
#include "workers/job/flags.h"

/* A covered compiler still runs from a second mount of its folder, at real/N/bin in the plan. Beside that folder lie
 * links to its true neighbours, for compilers that look for ../lib from where their program is. */
static char *mirror_of(const Toolchain *toolchain, const char *compiler)
{
    g_autofree char *folder = g_path_get_dirname(compiler);
    unsigned index = 0;
    while (!g_str_equal(toolchain->compiler_folders[index], folder))
        index++;
    return g_strdup_printf("real/%u/%s", index, path_name(folder));
}

static GPtrArray *list_compilers(const Toolchain *toolchain)
{
    GPtrArray *all = text_list_new();
    Words kinds[] = {toolchain->host_compilers, toolchain->kernel_compilers, toolchain->other_compilers};
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++)
        strv_each (compiler, kinds[i])
            text_list_add_once(all, compiler);
    return all;
}

static bool link_neighbours(const Job *job, const char *folder, unsigned index, GError **error)
{
    g_autofree char *parent = g_path_get_dirname(folder);
    g_autofree char *here = system_path(job->toolchain->site->system, parent);
    auto_fd int fd = fs_open_folder(AT_FDCWD, here, error);
    g_autoptr(GPtrArray) names = fd < 0 ? NULL : fs_list(fd, parent, error);
    list_each (const char, name, names) {
        g_autofree char *target = path_join(parent, name);
        g_autofree char *link = g_strdup_printf("real/%u/%s", index, name);
        if (!g_str_equal(target, folder) && !job_link(job, link, target, error))
            return false;
    }
    return names;
}

bool wrappers_set_everything(const Job *job)
{
    return g_strv_contains(WORDS("make", "script"), job->recipe);
}

/* setuptools has no build types, and a setup.py calls nvcc with flags of its own. */
bool wrappers_set_build_type(const Job *job)
{
    return wrappers_set_everything(job) || (g_str_equal(job->recipe, "wheel") && job->settings->build_type);
}

static bool add_flags(Wrapper *wrapper, const Job *job, const JobSettings *settings, const char *language,
                      GError **error)
{
    bool is_host_code = target_is_host_language(language);
    g_autoptr(GPtrArray) machine = text_list_new(), words = text_list_new();
    if (is_host_code && wrappers_set_build_type(job))
        traits_ask(traits_of(wrapper->covered), words, job->debug ? ASK_DEBUG : ASK_RELEASE, NULL);
    if (is_host_code) {
        flags_add_cpu(machine, job, settings, language);
        flags_add_language(words, job, settings, wrapper->covered, language);
    } else if (!job->target->add_kernel_flags(words, job, settings, wrapper->covered, error)) {
        return false;
    }
    WrapperFlags *flags = shape_new(&wrapper_flags_shape);
    *flags = (WrapperFlags){g_strdup(language), g_strdup(settings->pattern), g_strdupv((GStrv)machine->pdata),
                            g_strdupv((GStrv)words->pdata)};
    g_ptr_array_add(wrapper->flags, flags);
    return true;
}

static GPtrArray *languages_of(const Job *job, const char *compiler)
{
    const Toolchain *toolchain = job->toolchain;
    GPtrArray *languages = text_list_new();
    if (text_is_among(compiler, toolchain->host_compilers))
        text_list_extend(languages, target_host_languages);
    if (text_is_among(compiler, toolchain->kernel_compilers))
        text_list_add_once(languages, target_find(job->target->name)->language);
    return languages;
}

static bool write_wrapper(const Job *job, const char *compiler, const char *mirror, GError **error)
{
    g_autoptr(GPtrArray) languages = languages_of(job, compiler), link = text_list_new();
    bool is_kernel_only = languages->len == 1;
    if (languages->len > 0 && !(is_kernel_only && job->target->kernels_never_link))
        flags_add_link(link, job, compiler);
    g_autoptr(Wrapper) wrapper = shape_new(&wrapper_shape);
    *wrapper = (Wrapper){g_strdup(compiler),
                         g_build_filename(LAYOUT_PLAN, mirror, path_name(compiler), NULL),
                         g_strdup(job->project),
                         shape_list_new(),
                         g_strdupv((GStrv)link->pdata),
                         text_is_among(compiler, job->toolchain->unseeded),
                         !is_kernel_only && traits_of(compiler)->asks[ASK_OWN_PATH]};
    strv_each (language, languages->pdata) {
        if (!add_flags(wrapper, job, job->settings, language, error))
            return false;
        list_each (const JobSettings, own, job->settings->files)
            if (!add_flags(wrapper, job, own, language, error))
                return false;
    }
    g_hash_table_replace(job->wrappers, wrapper->covered, shape_ref(wrapper));
    g_autoptr(json_t) json = shape_encode(&wrapper_shape, wrapper);
    g_autofree char *text = json_canonical(json);
    g_autofree char *script = g_strconcat(WRAPPER_FIRST_LINE, text, "\n", NULL);
    /* A mount of the folder hides the script from the job, which sees it only in the compiler's place. */
    g_autofree char *file = path_join(mirror, path_name(compiler));
    return job_write(job, file, script, error);
}

bool wrappers_write(Job *job, GError **error)
{
    g_autoptr(GPtrArray) compilers = list_compilers(job->toolchain);
    for (unsigned i = 0; job->toolchain->compiler_folders[i]; i++)
        if (!link_neighbours(job, job->toolchain->compiler_folders[i], i, error))
            return false;
    strv_each (compiler, compilers->pdata) {
        g_autofree char *mirror = mirror_of(job->toolchain, compiler);
        if (!write_wrapper(job, compiler, mirror, error))
            return false;
    }
    return true;
}

static bool holds_secret(const Toolchain *toolchain, const char *folder)
{
    strv_each (hidden, toolchain->hidden)
        if (path_below(hidden, folder))
            return true;
    return false;
}

void wrappers_mount(const Job *job, Sandbox *sandbox)
{
    g_autoptr(GPtrArray) compilers = list_compilers(job->toolchain);
    g_autoptr(GPtrArray) mounted = text_list_new();
    strv_each (compiler, compilers->pdata) {
        g_autofree char *mirror = mirror_of(job->toolchain, compiler);
        g_autofree char *script = g_build_filename(job->task->workspace, "plan", mirror, path_name(compiler), NULL);
        sandbox_bind(sandbox, script, compiler, false);

        g_autofree char *folder = g_path_get_dirname(compiler);
        bool alone = holds_secret(job->toolchain, folder);
        g_autofree char *place = g_build_filename(LAYOUT_PLAN, mirror, alone ? path_name(compiler) : NULL, NULL);
        g_autofree char *source = system_path(job->toolchain->site->system, alone ? compiler : folder);
        if (!text_is_among(place, text_list_words(mounted)))
            sandbox_bind(sandbox, source, place, false);
        text_list_add_once(mounted, place);
    }
}
