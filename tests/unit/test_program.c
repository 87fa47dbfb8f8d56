#include "common/base/program.h"

#include <pthread.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#define THREADS 32
#define PROCESSES 200

static void *read_number(void *barrier)
{
    int64_t number;
    pthread_barrier_wait(barrier);
    if (!g_ascii_string_to_signed("12", 10, 0, 99, &number, NULL))
        _exit(1);
    return NULL;
}

static void race(void)
{
    pthread_t threads[THREADS];
    pthread_barrier_t barrier;
    program_init("test");
    pthread_barrier_init(&barrier, NULL, THREADS);
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, read_number, &barrier);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    _exit(0);
}

/* g_test_init() would read a number first, so this does without it. */
int main(void)
{
    for (int i = 0; i < PROCESSES; i++) {
        int status;
        pid_t child = fork();
        if (child == 0)
            race();
        g_assert_cmpint(waitpid(child, &status, 0), ==, child);
        g_assert_cmpint(status, ==, 0);
    }
    puts("1..1\nok 1 /program/threads-read-their-first-numbers-at-once");
    return 0;
}
