#if !packed
enable f16;

#endif
{{bindings}}

{{kernel}}

{{accessors}}

#include "f16.wgsl"

#include "math.wgsl"
