#include "common/project/wrapper.h"

/* clang-format off */
const Shape wrapper_exception_shape = SHAPE(WrapperException, "a wrapper's exception",
    MEMBER(WrapperException, path, AS_TEXT, REQUIRED),
    MEMBER(WrapperException, command, AS_WORDS, REQUIRED));

const Shape wrapper_shape = SHAPE(Wrapper, "a wrapper",
    MEMBER(Wrapper, command, AS_WORDS, REQUIRED),
    MEMBER(Wrapper, link, AS_WORDS),
    MEMBER(Wrapper, exceptions, AS_LIST, .shape = &wrapper_exception_shape),
    MEMBER(Wrapper, lacks_seed, AS_FLAG));
/* clang-format on */
