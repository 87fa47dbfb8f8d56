#include "common/project/wrapper.h"

const Shape wrapper_exception_shape = {
    "a wrapper's exception",
    sizeof(WrapperException),
    (const Member[]){
        MEMBER(WrapperException, path, AS_TEXT, REQUIRED),
        MEMBER(WrapperException, command, AS_WORDS, REQUIRED),
        {0},
    },
};

const Shape wrapper_shape = {
    "a wrapper",
    sizeof(Wrapper),
    (const Member[]){
        MEMBER(Wrapper, command, AS_WORDS, REQUIRED),
        MEMBER(Wrapper, link, AS_WORDS),
        MEMBER(Wrapper, exceptions, AS_LIST, .shape = &wrapper_exception_shape),
        MEMBER(Wrapper, lacks_seed, AS_FLAG),
        {0},
    },
};
