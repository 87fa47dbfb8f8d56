#include "common/base/fs.h"
#include "common/compilers/command_line.h"

static CommandLine *parse(const char *text, GHashTable *variables)
{
    g_auto(GStrv) words = NULL;
    g_assert_true(g_shell_parse_argv(text, NULL, &words, NULL));
    return command_line_parse(traits_of(words[0]), (Words)words + 1, variables, true);
}

static void test_families(void)
{
    static const char *const cases[][2] = {
        {"/usr/bin/s390x-linux-gnu-gcc-12", "gcc"}, {"clang++-14", "clang"}, {"x86_64-linux-gnu-gcc-ar-12", "ar"},
        {"/opt/cuda-13/bin/nvcc", "nvcc"},          {"icpx", "icx"},         {"mpicc", "gcc"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        g_assert_cmpstr(traits_of(cases[i][0])->family, ==, cases[i][1]);
    g_assert_true(traits_knows("xpu2-elfconv") && !traits_knows("mpicc") && !traits_knows("sudo"));
}

static void test_values(void)
{
    static const struct {
        const char *command;
        Meaning means;
        const char *value;
    } cases[] = {
        {"gcc -c a.c -o a.o", MEANS_OUTPUT, "a.o"},
        {"gcc -oa=b.o a.c", MEANS_OUTPUT, "a=b.o"},
        {"gcc -S a.c -o -", MEANS_OUTPUT, "/dev/stdout"},
        {"gcc -c a.c -o my-dependency-graph.o", MEANS_DEPFILE, NULL},
        {"gcc -MD a.c", MEANS_DEPFILE, NULL},
        {"gcc -MD -MFlist a.c", MEANS_DEPFILE, "list"},
        {"gcc -Wp,-MMD,list,-MP a.c", MEANS_DEPFILE, "list"},
        {"gcc -Xpreprocessor -MD -Xpreprocessor list a.c", MEANS_DEPFILE, "list"},
        {"gcc a.o -Wl,--dependency-file=list", MEANS_DEPFILE, "list"},
        {"gcc -Wa,-adhln=listing a.c", MEANS_SIDE_OUTPUT, "listing"},
        {"gcc -DOUT=-o a.c", MEANS_OUTPUT, NULL},
        {"gcc -D PATH=/a a.c", MEANS_MACRO, "PATH=/a"},
        {"clang -ox.pch -xc-header x.h", MEANS_OUTPUT, "x.pch"},
        {"clang -fmodules-cache-path=.cache a.c", MEANS_CACHE_FOLDER, ".cache"},
        {"nvcc -odir out -c k.cu", MEANS_OUTPUT, NULL},
        {"nvcc -ccbin=g++-12 k.cu", MEANS_HOST_COMPILER, "g++-12"},
        {"nvcc -gencode arch=compute_80,code=sm_80 k.cu", MEANS_GPU_ARCH, "arch=compute_80,code=sm_80"},
        {"nvcc -Xcompiler '-fPIC -isystem x' k.cu", MEANS_PATH, "x"},
        {"ocloc compile -output k -output_no_suffix -options '-I i'", MEANS_OUTPUT, "k"},
        {"hipcc --offload-arch=gfx90a:xnack+ -c k.hip", MEANS_OUTPUT, NULL},
        {"hipcc --amdgpu-target=gfx906 k.hip", MEANS_GPU_ARCH, "gfx906"},
        {"ocloc compile -options '-I i'", MEANS_PATH, "i"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(CommandLine) line = parse(cases[i].command, NULL);
        g_test_message("%s", cases[i].command);
        g_assert_cmpstr(command_line_value(line, cases[i].means), ==, cases[i].value);
    }
}

static void test_meanings(void)
{
    static const struct {
        Meaning means;
        const char *has, *lacks;
    } cases[] = {
        {MEANS_LISTS_ONLY, "gcc -MM a.c", "objdump -M intel a.o"},
        {MEANS_LISTS_TOO, "nvcc --generate-dependencies-with-compile k.cu", "gcc -Wp,-MD,list a.c"},
        {MEANS_NO_LINK, "nvcc -dc k.cu", "gcc a.o -Wl,-S -Xlinker -E"},
        {MEANS_NATIVE, "nvcc -arch native k.cu", "gcc -DMODE=native native/a.c"},
        {MEANS_NATIVE, "nvcc -Xcompiler=-O2,-mtune=native k.cu", "gcc -march=nativex -o native"},
        {MEANS_NATIVE, "icpx -xHost a.cpp", "gcc -xc a"},
        {MEANS_NO_LINK, "hipcc --genco k.hip", "hipcc k.hip"},
        {MEANS_TIMED, "clang -x c-header a", "gcc -x c-header a"},
        {MEANS_TIMED, "clang -xc++-header a", "clang -Wno-pragma-once-outside-header a.c"},
        {MEANS_BUILDS_PATHS_IN, "gcc a.o -Wl,-rpath,/x", "gcc a.o -L/x"},
        {MEANS_STDIN, "gcc -xc -", "gcc -E a.c -o -"},
        {MEANS_STDIN, "as -o a.o", "as --version"},
        {MEANS_STDIN, "ar -M", "ld -M"},
        {MEANS_MACHINE, "gcc -march=z14", "gcc -mtune=z14 -mavx2"},
        {MEANS_ONE_GPU, "nvcc --ptx k.cu", "nvcc --fatbin k.cu"},
        {MEANS_NO_LINK, "nvcc --device-w k.cu", "nvcc --device-debug k.cu"},
        {MEANS_GPU_ARCH, "clang++ --offload-arch=gfx90a", "clang++ -march=x86-64"},
        {MEANS_RANDOM_NAMES, "gcc -flto=auto", "gcc -flto-partition=one"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(CommandLine) has = parse(cases[i].has, NULL), lacks = parse(cases[i].lacks, NULL);
        g_test_message("%s", cases[i].has);
        g_assert_true(has->means & cases[i].means);
        g_assert_false(lacks->means & cases[i].means);
    }
}

static void test_variables(void)
{
    g_assert_true(traits_reads_variable(traits_of("nvcc"), "GCC_COLORS"));
    g_assert_false(traits_reads_variable(traits_of("gcc"), "NVCC_CCBIN"));
    g_assert_true(traits_reads_variable(&traits_any_command, "NVCC_CCBIN"));
    g_assert_false(traits_reads_variable(&traits_any_command, "AWS_SECRET_ACCESS_KEY"));

    g_autoptr(GHashTable) variables = g_hash_table_new(g_str_hash, g_str_equal);
    g_hash_table_insert(variables, "NVCC_APPEND_FLAGS", "-arch=native");
    g_hash_table_insert(variables, "DEPENDENCIES_OUTPUT", "list target.o");
    g_hash_table_insert(variables, "CPATH", "a:");
    g_autoptr(CommandLine) line = parse("nvcc k.cu", variables);
    g_assert_true(line->means & MEANS_NATIVE);
    g_assert_cmpstr(command_line_value(line, MEANS_DEPFILE), ==, "list");
    g_assert_cmpstr(command_line_value(line, MEANS_PATH), ==, ".");
}

static void test_response_file_that_names_itself(void)
{
    g_autofree char *path = NULL;
    auto_fd int fd = g_file_open_tmp(NULL, &path, NULL);
    g_autofree char *text = g_strdup_printf("-o 'a b.o' @%s", path);
    g_autofree char *command = g_strdup_printf("gcc @%s", path);
    g_assert_true(g_file_set_contents(path, text, -1, NULL));
    g_autoptr(CommandLine) line = parse(command, NULL);
    g_assert_true(fs_remove(AT_FDCWD, path, NULL));
    g_assert_cmpstr(command_line_value(line, MEANS_OUTPUT), ==, "a b.o");
}

static void test_asking(void)
{
    g_autoptr(GPtrArray) words = text_list_new();
    traits_ask(traits_of("nvcc"), words, ASK_KEEP_IN, "/k");
    traits_ask(traits_of("nvcc"), words, ASK_DEFINE, "A=1");
    traits_ask(traits_of("gcc"), words, ASK_KEEP_IN, "/k");
    traits_ask(traits_of("gcc"), words, ASK_OUTPUT, "a.o");
    g_assert_cmpstrv(text_list_words(words), WORDS("--keep", "--keep-dir=/k", "-DA=1", "-o", "a.o"));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/traits/families", test_families);
    g_test_add_func("/traits/values", test_values);
    g_test_add_func("/traits/meanings", test_meanings);
    g_test_add_func("/traits/variables", test_variables);
    g_test_add_func("/traits/response-file-that-names-itself", test_response_file_that_names_itself);
    g_test_add_func("/traits/asking", test_asking);
    return g_test_run();
}
