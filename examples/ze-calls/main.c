/* Lists the Level Zero calls that a tracer would have to intercept. */
#include "calls.h"

#include <stdio.h>
#ifdef WITH_MPI
#include <mpi.h>
#endif

int main(void)
{
    printf("ze-calls %s\n", *VERSION ? VERSION : "(built without commit_info)");
#ifdef WITH_MPI
    int major, minor;
    MPI_Get_version(&major, &minor);
    printf("MPI %d.%d\n", major, minor);
#endif
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++)
        puts(calls[i]);
}
