#include "common/observe/record.h"

#include <string.h>

static UnitCommand *decode(const char *text, GError **error)
{
    g_autoptr(json_t) json = json_parse(text, strlen(text), "test", NULL);
    return shape_decode(&unit_command_shape, json, error);
}

static void test_round_trip(void)
{
    g_autoptr(UnitCommand) command =
        decode("{\"argv\":[\"cc\",\"\\uefff\"],\"directory\":\"/\",\"env\":{\"A\":\"b\"},\"exact\":1,"
               "\"links\":null,\"timed\":false,\"newer\":3}",
               NULL);
    g_assert_cmpstrv(command->argv, WORDS("cc", "\xff"));
    g_assert_true(command->exact && !command->links);
    g_autoptr(json_t) json = shape_encode(&unit_command_shape, command);
    g_autofree char *text = json_canonical(json);
    g_assert_cmpstr(text, ==,
                    "{\"argv\":[\"cc\",\"\uefff\"],\"directory\":\"/\",\"env\":{\"A\":\"b\"},\"exact\":true}");
}

static void test_faults_name_the_key(void)
{
    static const char *const cases[][2] = {
        {"[]", "must be a JSON object"},
        {"{\"argv\":[]}", "needs 'directory'"},
        {"{\"argv\":[\"a\",1],\"directory\":\"/\"}", "'argv' of a unit's command must be a list of texts"},
        {"{\"argv\":[],\"directory\":\"/\",\"env\":{\"A\":1}}", "'env'"},
        {"{\"argv\":[],\"directory\":\"/\",\"stdin\":\"abc\"}", "'stdin'"},
        {"{\"argv\":[],\"directory\":\"/\",\"new_mode\":\"7\"}", "'new_mode'"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        g_assert_null(decode(cases[i][0], &error));
        g_assert_error(error, FARM_ERROR, FARM_ERROR_INVALID);
        g_assert_nonnull(strstr(error->message, cases[i][1]));
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/shape/round-trip", test_round_trip);
    g_test_add_func("/shape/faults-name-the-key", test_faults_name_the_key);
    return g_test_run();
}
