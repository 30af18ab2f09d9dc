#if dtype == f32
#define word vec4f
#elif packed
#define word vec4u
#elif access == read_write
#define word vec4u
#else
#define word Word
#endif
@group(0) @binding({{slot}}) var<storage, {{access}}> {{name}}: array<{{word}}>; // {{label}}: {{dtype}}{{shape}}
