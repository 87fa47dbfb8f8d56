#include "tensor.h"

#include <stdio.h>

int main(void)
{
    float values[] = {-1, 2, -3, 4, -5, 6}, sum = 0;
    tensor_relu(values, 6);
    for (int i = 0; i < 6; i++)
        sum += values[i];
    printf("sum %g\n", sum);
    return sum != 12;
}
