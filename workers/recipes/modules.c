/* The order in which the sources recipe compiles Fortran: a module's source comes before those that use it. */
#include "common/base/bounds.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/compilers/fortran.h"
#include "workers/recipes/plan.h"

#define MAX_SCANNED_SIZE (64 * MIB)

/* NULL for a path that is no file of the project. */
static GBytes *read_source(const Job *job, const char *folder, const char *name)
{
    g_autofree char *absolute = g_canonicalize_filename(name, folder);
    const char *path = path_below(absolute, LAYOUT_SRC);
    const TreeEntry *entry = path ? tree_entries_find(job->listing, path) : NULL;
    g_autofree char *beside = g_path_get_dirname(absolute);
    g_autofree char *linked = entry && entry->target ? g_canonicalize_filename(entry->target, beside) : NULL;
    const char *inside = entry ? path_below(linked ? linked : absolute, LAYOUT_ROOT) : NULL;
    struct stat status;
    auto_fd int fd = inside ? fs_open_file_inside(job->workspace, inside, &status, NULL) : -1;
    return fd < 0 ? NULL : fs_read_fd(fd, name, MAX_SCANNED_SIZE, NULL);
}

static void scan(const Job *job, const Source *source, GPtrArray *needed, GPtrArray *written)
{
    g_autofree char *beside = g_path_get_dirname(source->absolute);
    g_autoptr(GPtrArray) files = text_list_of(WORDS(source->absolute)), folders = text_list_of(WORDS(beside));
    text_list_extend(folders, text_list_words(job->includes));
    list_each (const char, file, files) {
        g_autoptr(GBytes) text = NULL;
        strv_each (folder, folders->pdata)
            text = text ? text : read_source(job, folder, file);
        if (text)
            fortran_scan(text, needed, written, files);
    }
}

void modules_order(const Job *job, const GPtrArray *sources)
{
    g_autoptr(GHashTable) writers = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GPtrArray) needs = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
    list_each (Source, source, sources) {
        g_autoptr(GPtrArray) written = text_list_new();
        g_ptr_array_add(needs, text_list_new());
        if (g_strcmp0(source->language, "fortran") == 0)
            scan(job, source, needs->pdata[source_index], written);
        strv_each (module, written->pdata)
            g_hash_table_insert(writers, g_strdup(module), source);
    }
    list_each (Source, source, sources) {
        strv_each (module, text_list_words(needs->pdata[source_index])) {
            const Source *writer = g_hash_table_lookup(writers, module);
            if (writer && writer != source)
                text_list_add_printf(source->after, "%s.o", writer->id);
        }
    }
}
