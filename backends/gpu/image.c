/* Follows the offsets and sizes in an image, as a driver will. All formats are little-endian. */
#include "backends/gpu/image.h"
#include "hal/base/arithmetic.h"
#include "hal/base/error.h"
#include <elf.h>
#include <inttypes.h>
#include <string.h>

#define FATBIN_MAGIC "\x50\xed\x55\xba"
#define BUNDLE_MAGIC "__CLANG_OFFLOAD_BUNDLE__"
#define COMPRESSED_BUNDLE_MAGIC "CCOB"

typedef struct fatbin_header {
    uint32_t magic;
    uint16_t version;
    uint16_t header_size;
    uint64_t entries_size;
} fatbin_header;

typedef struct fatbin_entry {
    uint32_t kind;
    uint32_t header_size;
    uint64_t payload_size;
} fatbin_entry;

/* Its target's name follows it. */
typedef struct bundle_entry {
    uint64_t offset;
    uint64_t size;
    uint64_t target_size;
} bundle_entry;

typedef struct compressed_bundle_header {
    uint32_t magic;
    uint16_t version;
    uint16_t method;
    uint64_t total_size; /* Version 2 has only its low half, and version 1 lacks it. */
} compressed_bundle_header;

static weir_status require(wr_gpu_image image, uint64_t offset, uint64_t size, const char *part)
{
    if (!wr_range_fits(offset, size, image.size))
        return wr_fail(WEIR_MALFORMED,
                       "the image is cut short: %s has %" PRIu64 " bytes at offset %" PRIu64
                       ", but there are %zu in all",
                       part, size, offset, image.size);
    return WEIR_OK;
}

static weir_status read_part(wr_gpu_image image, uint64_t offset, void *out, size_t size,
                             const char *part)
{
    WR_TRY(require(image, offset, size, part));
    memcpy(out, image.bytes + offset, size);
    return WEIR_OK;
}

static weir_status check_sections(wr_gpu_image image, const Elf64_Ehdr *header)
{
    /* A count too large for the header is kept in the first section's size. */
    uint64_t count = header->e_shnum == 0 && header->e_shoff != 0 ? 1 : header->e_shnum;
    for (uint64_t i = 0; i < count; i++) {
        Elf64_Shdr section;
        WR_TRY(read_part(image, header->e_shoff + i * sizeof section, &section, sizeof section,
                         "a section's header"));
        if (i == 0 && header->e_shnum == 0)
            count = section.sh_size;
        /* Vendors have types of their own that take no room in the file, as SHT_NOBITS does. */
        if (section.sh_type != SHT_NULL && section.sh_type != SHT_NOBITS &&
            section.sh_type < SHT_LOPROC)
            WR_TRY(require(image, section.sh_offset, section.sh_size, "a section"));
    }
    return WEIR_OK;
}

static weir_status check_elf(wr_gpu_image image, wr_gpu_format *out_format)
{
    Elf64_Ehdr header;
    WR_TRY(read_part(image, 0, &header, sizeof header, "its header"));
    if (header.e_machine != EM_CUDA && header.e_machine != EM_AMDGPU)
        return wr_fail(WEIR_MALFORMED, "the image is an ELF file for machine %u, not for a GPU",
                       header.e_machine);
    if (header.e_ident[EI_CLASS] != ELFCLASS64 ||
        (header.e_shoff != 0 && header.e_shentsize != sizeof(Elf64_Shdr)) ||
        (header.e_phnum != 0 && header.e_phentsize != sizeof(Elf64_Phdr)))
        return wr_fail(WEIR_MALFORMED, "the image does not have the layout of a 64-bit ELF file");

    WR_TRY(check_sections(image, &header));
    for (uint64_t i = 0; i < header.e_phnum; i++) {
        Elf64_Phdr segment;
        WR_TRY(read_part(image, header.e_phoff + i * sizeof segment, &segment, sizeof segment,
                         "a segment's header"));
        WR_TRY(require(image, segment.p_offset, segment.p_filesz, "a segment"));
    }
    *out_format = header.e_machine == EM_CUDA ? WR_GPU_CUBIN : WR_GPU_CODE_OBJECT;
    return WEIR_OK;
}

static weir_status check_fatbin(wr_gpu_image image)
{
    fatbin_header header;
    WR_TRY(read_part(image, 0, &header, sizeof header, "its header"));
    WR_TRY(require(image, header.header_size, header.entries_size, "its list of entries"));
    image.size = header.header_size + header.entries_size;
    for (uint64_t offset = header.header_size; offset < image.size;) {
        fatbin_entry entry;
        WR_TRY(read_part(image, offset, &entry, sizeof entry, "an entry's header"));
        if (entry.header_size < sizeof entry)
            return wr_fail(WEIR_MALFORMED,
                           "the image has an entry whose header is %" PRIu32 " bytes",
                           entry.header_size);
        offset += entry.header_size;
        WR_TRY(require(image, offset, entry.payload_size, "an entry"));
        offset += entry.payload_size;
    }
    return WEIR_OK;
}

/* Whether a target such as "hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-" is for `processor`. */
static bool targets(const unsigned char *target, size_t size, const char *processor)
{
    const unsigned char *features = memchr(target, ':', size);
    const size_t end = features ? (size_t)(features - target) : size;
    const size_t length = strlen(processor);
    return length <= end && memcmp(target + end - length, processor, length) == 0;
}

/* Checks each entry, notes whether one is for `processor`, and gives the code that suits best. */
static weir_status walk_bundle(wr_gpu_image image, const char *processor, bool *out_found,
                               wr_gpu_image *out_code)
{
    uint64_t offset = strlen(BUNDLE_MAGIC);
    uint64_t count;
    WR_TRY(read_part(image, offset, &count, sizeof count, "its header"));
    offset += sizeof count;
    for (uint64_t i = 0; i < count; i++) {
        bundle_entry entry;
        WR_TRY(read_part(image, offset, &entry, sizeof entry, "an entry's header"));
        offset += sizeof entry;
        WR_TRY(require(image, offset, entry.target_size, "an entry's target"));
        WR_TRY(require(image, entry.offset, entry.size, "an entry"));
        const wr_gpu_image code = {image.bytes + entry.offset, entry.size};
        wr_gpu_format format;
        const bool suits = targets(image.bytes + offset, entry.target_size, processor);
        if (wr_gpu_begins_with(code, ELFMAG)) {
            WR_TRY(check_elf(code, &format));
            *out_code = suits || !out_code->bytes ? code : *out_code;
        }
        *out_found |= suits;
        offset += entry.target_size;
    }
    return WEIR_OK;
}

bool wr_gpu_bundle_holds(wr_gpu_image bundle, const char *processor)
{
    bool found = false;
    return walk_bundle(bundle, processor, &found, &(wr_gpu_image){0}) == WEIR_OK && found;
}

wr_gpu_image wr_gpu_bundle_code(wr_gpu_image bundle, const char *processor)
{
    wr_gpu_image code = {0};
    (void)walk_bundle(bundle, processor, &(bool){false}, &code);
    return code;
}

static weir_status check_compressed_bundle(wr_gpu_image image)
{
    compressed_bundle_header header;
    WR_TRY(read_part(image, 0, &header, sizeof header, "its header"));
    if (header.version < 2)
        return wr_fail(WEIR_MALFORMED, "the image is compressed in a form that omits its size");
    return require(image, 0, header.version == 2 ? (uint32_t)header.total_size : header.total_size,
                   "the compressed bundle");
}

static weir_status check_ptx(wr_gpu_image image)
{
    static const char directive[] = ".version";
    const size_t length = strnlen((const char *)image.bytes, image.size);
    if (!memmem(image.bytes, length, directive, strlen(directive)))
        return wr_fail(WEIR_MALFORMED,
                       "the image of %zu bytes is not PTX, a cubin, a fatbin or a HIP code object",
                       image.size);
    return WEIR_OK;
}

weir_status wr_gpu_image_check(wr_gpu_image image, wr_gpu_format *out_format)
{
    if (wr_gpu_begins_with(image, ELFMAG))
        return check_elf(image, out_format);
    if (wr_gpu_begins_with(image, FATBIN_MAGIC)) {
        *out_format = WR_GPU_FATBIN;
        return check_fatbin(image);
    }
    if (wr_gpu_begins_with(image, BUNDLE_MAGIC)) {
        bool found = false;
        *out_format = WR_GPU_BUNDLE;
        return walk_bundle(image, "", &found, &(wr_gpu_image){0});
    }
    if (wr_gpu_begins_with(image, COMPRESSED_BUNDLE_MAGIC)) {
        *out_format = WR_GPU_COMPRESSED_BUNDLE;
        return check_compressed_bundle(image);
    }
    *out_format = WR_GPU_PTX;
    return check_ptx(image);
}

const char *wr_gpu_format_name(wr_gpu_format format)
{
    static const char *const names[] = {
        [WR_GPU_PTX] = "PTX",
        [WR_GPU_CUBIN] = "a cubin",
        [WR_GPU_FATBIN] = "a fatbin",
        [WR_GPU_CODE_OBJECT] = "a HIP code object",
        [WR_GPU_BUNDLE] = "a bundle of HIP code objects",
        [WR_GPU_COMPRESSED_BUNDLE] = "a compressed bundle of HIP code objects",
    };
    return names[format];
}
