/* Proves that files differ from those of a kin's run only in comments, for a compiler that cannot be asked to
 * preprocess and that drops all comments before it reads any code. */
#pragma once

#include "client/launcher/kin_proofs.h"

/* `differences` are entries of the relative's observation. With a proof, they get their new values there, in `strings`.
 */
bool kin_comments_pass_over(const Launch *launch, Relative *relative, const GArray *differences, GStringChunk *strings);
