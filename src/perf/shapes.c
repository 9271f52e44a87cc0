#include "perf/shapes.h"

#define PRODUCT(type, m, n, k) "MUL_MAT", "type_a=" #type ",type_b=f32,m=" #m ",n=" #n ",k=" #k
#define EXPERTS(n) "MUL_MAT_ID", "type_a=q4_K,type_b=f32,n_mats=16,n_used=8,m=768,n=" #n ",k=2048"
#define ATTENTION(type, cells, tokens) \
    "FLASH_ATTN_EXT", "hsk=128,hsv=128,nh=8,nr23=[4,1],kv=" #cells ",nb=" #tokens ",type_KV=" #type

const struct ggscope_perf_shape ggscope_perf_shapes[] = {
    { "Llama 8B, a token", PRODUCT(q4_0, 4096, 1, 4096), false },
    { "Llama 8B, a token", PRODUCT(q4_K, 4096, 1, 4096), false },
    { "Llama 8B, a token", PRODUCT(q8_0, 4096, 1, 4096), false },
    { "Llama 8B, a token", PRODUCT(f16, 4096, 1, 4096), false },
    { "Llama 8B, a token", PRODUCT(q4_K, 14336, 1, 4096), false },
    { "Llama 8B, a token", PRODUCT(q6_K, 4096, 1, 14336), false },
    { "Llama 8B, a token", ATTENTION(f16, 4096, 1), false },
    { "Llama 8B, a token", ATTENTION(q8_0, 4096, 1), false },
    { "Llama 8B, a token", "RMS_NORM", "type=f32,ne=[4096,1,1,1]", false },
    { "Llama 8B, a token", "ROPE", "type=f32,ne_a=[128,32,1,1],n_dims=128", false },
    { "Llama 8B, a token", "SET_ROWS", "type=f16,ne=[1024,256,1,1],r=1", false },
    { "Llama 8B, 32 tokens", PRODUCT(q4_K, 4096, 32, 4096), false },
    { "Llama 8B, 32 tokens", PRODUCT(q8_0, 4096, 32, 4096), false },
    { "Llama 8B, 32 tokens", ATTENTION(f16, 512, 32), false },
    { "Llama 8B, 32 tokens", "RMS_NORM", "type=f32,ne=[4096,32,1,1]", false },
    { "Llama 8B, 32 tokens", "ROPE", "type=f32,ne_a=[128,32,32,1],n_dims=128", false },
    { "Llama 8B, 32 tokens", "SWIGLU", "type=f32,ne_a=[14336,32,1,1],split=1", false },
    { "Llama 8B, 32 tokens", "ADD", "type=f32,ne=[4096,32,1,1]", false },
    { "Llama 8B, 512 tokens", PRODUCT(q4_K, 14336, 512, 4096), true },
    { "Llama 8B, 512 tokens", PRODUCT(q6_K, 4096, 512, 14336), true },
    { "Llama 8B, 512 tokens", PRODUCT(q8_0, 4096, 512, 4096), true },
    { "Llama 8B, 512 tokens", PRODUCT(f16, 4096, 512, 4096), true },
    { "Llama 8B, 512 tokens", ATTENTION(f16, 4096, 512), true },
    { "Qwen2.5 0.5B, a token", PRODUCT(q8_0, 4864, 1, 896), false },
    { "Qwen2.5 0.5B, 32 tokens", PRODUCT(q8_0, 4864, 32, 896), false },
    /* The model has 128 experts, of which a token reads 8 in either case. */
    { "Qwen3 30B-A3B, a token", EXPERTS(1), false },
    { "Qwen3 30B-A3B, 32 tokens", EXPERTS(32), true },
    { "Whisper tiny, encoder", PRODUCT(f16, 384, 1500, 384), false },
    { "Whisper tiny, encoder", "NORM", "type=f32,ne=[384,1500,1,1]", false },
    { "Whisper tiny, encoder", "GELU", "type=f32,ne_a=[1536,1500,1,1]", false },
    { "Whisper tiny, decoder", "SOFT_MAX", "type=f32,ne=[1500,1,6,1]", false },
    { "Stable Diffusion 1.5", "GROUP_NORM", "type=f32,ne=[64,64,320,1],num_groups=32", false },
    { "Stable Diffusion 1.5", "IM2COL", "dst_type=f16,ne_input=[32,32,320,1],ne_kernel=[3,3,320,640]", false },
    { "Stable Diffusion 1.5", "CONV_2D",
      "ne_input=[64,64,320,1],ne_kernel=[3,3,320,320],type_kernel=f16,padding0=1,padding1=1", true },
    { 0 },
};
