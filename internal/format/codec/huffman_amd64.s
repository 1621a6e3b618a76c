//go:build !purego

#include "go_asm.h"
#include "textflag.h"

// PUT appends the code of src[i] to the CX bits in BX.
#define PUT(i) \
	MOVBLZX i(SI), AX;          \
	MOVQ    (R8)(AX*8), DX;     \
	SHLXQ   CX, DX, DX;         \
	ORQ     DX, BX;             \
	ADDB    (R9)(AX*1), CX

// func encodeRounds(dst, src []byte, codes *[256]uint64, lengths *codeLengths, w *bitWriter, rounds int)
TEXT ·encodeRounds(SB), NOSPLIT, $0-80
	MOVQ dst_base+0(FP), DI
	MOVQ src_base+24(FP), SI
	MOVQ codes+48(FP), R8
	MOVQ lengths+56(FP), R9
	MOVQ w+64(FP), R10
	MOVQ rounds+72(FP), R11
	MOVQ bitWriter_size(R10), R12
	MOVQ bitWriter_pending(R10), BX
	MOVQ bitWriter_count(R10), CX

	PCALIGN $32

round:
	PUT(0)
	PUT(1)
	PUT(2)
	PUT(3)
	PUT(4)
	MOVQ  BX, (DI)(R12*1)
	MOVL  CX, AX
	ANDL  $7, CX
	ANDL  $56, AX
	SHRXQ AX, BX, BX
	SHRL  $3, AX
	ADDQ  AX, R12
	ADDQ  $const_roundCodes, SI
	DECQ  R11
	JNZ   round

	MOVQ R12, bitWriter_size(R10)
	MOVQ BX, bitWriter_pending(R10)
	MOVQ CX, bitWriter_count(R10)
	RET

// Fields of the cursor of stream i.
#define BIT(i) (i*cursor__size+cursor_bit)(DI)
#define OUT(i) (i*cursor__size+cursor_out)(DI)

// FILL loads the next bits of stream i. It sets the top bit, so that the leading
// zeros of the word count the bits shifted out since.
#define FILL(i, word) \
	MOVQ  BIT(i), AX;           \
	MOVL  AX, BX;               \
	SHRQ  $3, AX;               \
	ANDL  $7, BX;               \
	SHRXQ BX, (SI)(AX*1), word; \
	BTSQ  $63, word

#define ADVANCE(i, word) \
	LZCNTQ word, AX; \
	ADDQ   AX, BIT(i)

// LOOKUP stores a whole entry, and steps over the bytes of it that are output.
#define LOOKUP(word, out) \
	ANDNQ   word, CX, AX;    \
	MOVQ    (DX)(AX*8), BX;  \
	MOVQ    BX, (out);       \
	MOVBLZX 7(DX)(AX*8), BX; \
	SHRXQ   BX, word, word;  \
	MOVBLZX 6(DX)(AX*8), BX; \
	ADDQ    BX, out

#define LOOKUPS \
	LOOKUP(R8, R12);  \
	LOOKUP(R9, R13);  \
	LOOKUP(R10, R14); \
	LOOKUP(R11, R15)

// func decodeRounds(plane, src []byte, table []entry, cursors *[streams]cursor, rounds int)
TEXT ·decodeRounds(SB), NOSPLIT, $0-88
	MOVQ src_base+24(FP), SI
	MOVQ table_base+48(FP), DX
	MOVQ table_len+56(FP), CX
	NEGQ CX                    // the complement of the index mask
	MOVQ cursors+72(FP), DI
	MOVQ plane_base+0(FP), AX
	MOVQ OUT(0), R12
	MOVQ OUT(1), R13
	MOVQ OUT(2), R14
	MOVQ OUT(3), R15
	ADDQ AX, R12
	ADDQ AX, R13
	ADDQ AX, R14
	ADDQ AX, R15

	PCALIGN $32

round:
	FILL(0, R8)
	FILL(1, R9)
	FILL(2, R10)
	FILL(3, R11)
	LOOKUPS
	LOOKUPS
	LOOKUPS
	LOOKUPS
	LOOKUPS
	ADVANCE(0, R8)
	ADVANCE(1, R9)
	ADVANCE(2, R10)
	ADVANCE(3, R11)
	DECQ rounds+80(FP)
	JNZ  round

	MOVQ plane_base+0(FP), AX
	SUBQ AX, R12
	SUBQ AX, R13
	SUBQ AX, R14
	SUBQ AX, R15
	MOVQ R12, OUT(0)
	MOVQ R13, OUT(1)
	MOVQ R14, OUT(2)
	MOVQ R15, OUT(3)
	RET
