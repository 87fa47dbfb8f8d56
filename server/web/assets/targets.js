// The build fills this in from common/project/targets.def.
export const TARGETS = "@TARGETS@".split(" ");
