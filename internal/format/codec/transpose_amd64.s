//go:build !purego

#include "textflag.h"

// Each loop takes 32 elements, and len(p0) is a positive multiple of 32. AVX2
// packs and unpacks within 128-bit lanes, so the low lanes carry the first 16
// elements and the high lanes the last 16.

// LOAD fills the two lanes of y, whose low lane is x, from two offsets of SI.
#define LOAD(low, high, x, y) \
	VMOVDQU     low(SI), x; \
	VINSERTI128 $1, high(SI), y, y

// STORE writes the low lanes of a and b to one offset of DI, and the high lanes to another.
#define STORE(a, b, low, high) \
	VPERM2I128 $0x20, b, a, Y12; \
	VPERM2I128 $0x31, b, a, Y13; \
	VMOVDQU    Y12, low(DI);     \
	VMOVDQU    Y13, high(DI)

// SETROTATE makes ROTATE go left by AX bits, from 0 to 16.
#define SETROTATE \
	VMOVQ AX, X10; \
	NEGQ  AX;      \
	ADDQ  $16, AX; \
	VMOVQ AX, X11

// ROTATE rotates each 16-bit word of y.
#define ROTATE(y) \
	VPSRLW X11, y, Y12; \
	VPSLLW X10, y, y;   \
	VPOR   Y12, y, y

// SPLITWORDS gathers the low and high words of the 32-bit elements in a and b.
#define SPLITWORDS(a, b, low, high) \
	VPAND     Y14, a, Y12;   \
	VPAND     Y14, b, Y13;   \
	VPACKUSDW Y13, Y12, low; \
	VPSRLD    $16, a, Y12;   \
	VPSRLD    $16, b, Y13;   \
	VPACKUSDW Y13, Y12, high

// SPLITBYTES writes the low and high bytes of the words in a and b to two planes.
#define SPLITBYTES(a, b, low, high) \
	VPAND     Y15, a, Y12;      \
	VPAND     Y15, b, Y13;      \
	VPACKUSWB Y13, Y12, Y12;    \
	VMOVDQU   Y12, (low)(AX*1); \
	VPSRLW    $8, a, Y12;       \
	VPSRLW    $8, b, Y13;       \
	VPACKUSWB Y13, Y12, Y12;    \
	VMOVDQU   Y12, (high)(AX*1)

// MERGEBYTES undoes SPLITBYTES.
#define MERGEBYTES(low, high, a, b) \
	VMOVDQU    (low)(AX*1), Y12;  \
	VMOVDQU    (high)(AX*1), Y13; \
	VPUNPCKLBW Y13, Y12, a;       \
	VPUNPCKHBW Y13, Y12, b

// func split2(p0, p1, src []byte, left int)
TEXT ·split2(SB), NOSPLIT, $0-80
	MOVQ left+72(FP), AX
	SETROTATE
	MOVQ     p0_base+0(FP), R8
	MOVQ     p0_len+8(FP), CX
	MOVQ     p1_base+24(FP), R9
	MOVQ     src_base+48(FP), SI
	XORL     AX, AX
	VPCMPEQB Y15, Y15, Y15
	VPSRLW   $8, Y15, Y15        // 0x00ff

loop:
	PREFETCHT0 2048(SI)
	LOAD(0, 32, X0, Y0)
	LOAD(16, 48, X1, Y1)
	ROTATE(Y0)
	ROTATE(Y1)
	SPLITBYTES(Y0, Y1, R8, R9)
	ADDQ $64, SI
	ADDQ $32, AX
	CMPQ AX, CX
	JB   loop
	VZEROUPPER
	RET

// func split4(p0, p1, p2, p3, src []byte, left int)
TEXT ·split4(SB), NOSPLIT, $0-128
	MOVQ left+120(FP), AX
	SETROTATE
	MOVQ     p0_base+0(FP), R8
	MOVQ     p0_len+8(FP), CX
	MOVQ     p1_base+24(FP), R9
	MOVQ     p2_base+48(FP), R10
	MOVQ     p3_base+72(FP), R11
	MOVQ     src_base+96(FP), SI
	XORL     AX, AX
	VPCMPEQB Y15, Y15, Y15
	VPSRLD   $16, Y15, Y14       // 0x0000ffff
	VPSRLW   $8, Y15, Y15        // 0x00ff

loop:
	PREFETCHT0 2048(SI)
	PREFETCHT0 2112(SI)
	LOAD(0, 64, X0, Y0)
	LOAD(16, 80, X1, Y1)
	LOAD(32, 96, X2, Y2)
	LOAD(48, 112, X3, Y3)
	SPLITWORDS(Y0, Y1, Y4, Y6)
	SPLITWORDS(Y2, Y3, Y5, Y7)
	ROTATE(Y6)
	ROTATE(Y7)
	SPLITBYTES(Y4, Y5, R8, R9)
	SPLITBYTES(Y6, Y7, R10, R11)
	ADDQ $128, SI
	ADDQ $32, AX
	CMPQ AX, CX
	JB   loop
	VZEROUPPER
	RET

// func merge2(dst, p0, p1 []byte, left int)
TEXT ·merge2(SB), NOSPLIT, $0-80
	MOVQ left+72(FP), AX
	SETROTATE
	MOVQ dst_base+0(FP), DI
	MOVQ p0_base+24(FP), R8
	MOVQ p0_len+32(FP), CX
	MOVQ p1_base+48(FP), R9
	XORL AX, AX

loop:
	MERGEBYTES(R8, R9, Y0, Y1)
	ROTATE(Y0)
	ROTATE(Y1)
	STORE(Y0, Y1, 0, 32)
	ADDQ $64, DI
	ADDQ $32, AX
	CMPQ AX, CX
	JB   loop
	VZEROUPPER
	RET

// func merge4(dst, p0, p1, p2, p3 []byte, left int)
TEXT ·merge4(SB), NOSPLIT, $0-128
	MOVQ left+120(FP), AX
	SETROTATE
	MOVQ dst_base+0(FP), DI
	MOVQ p0_base+24(FP), R8
	MOVQ p0_len+32(FP), CX
	MOVQ p1_base+48(FP), R9
	MOVQ p2_base+72(FP), R10
	MOVQ p3_base+96(FP), R11
	XORL AX, AX

loop:
	MERGEBYTES(R8, R9, Y4, Y5)
	MERGEBYTES(R10, R11, Y6, Y7)
	ROTATE(Y6)
	ROTATE(Y7)
	VPUNPCKLWD Y6, Y4, Y0
	VPUNPCKHWD Y6, Y4, Y1
	VPUNPCKLWD Y7, Y5, Y2
	VPUNPCKHWD Y7, Y5, Y3
	STORE(Y0, Y1, 0, 64)
	STORE(Y2, Y3, 32, 96)
	ADDQ       $128, DI
	ADDQ       $32, AX
	CMPQ       AX, CX
	JB         loop
	VZEROUPPER
	RET
