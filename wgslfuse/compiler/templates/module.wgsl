#if enables
{{enables}}

#endif
{{bindings}}

{{kernel}}

{{accessors}}

#include "f16.wgsl"

#include "math.wgsl"
